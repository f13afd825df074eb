"""A user's own template for letters."""

import re
from dataclasses import fields, replace

import pytest

from counterflow.errors import InvalidDataError, InvalidRequestError
from counterflow.render.letters import Letter, LetterTemplate

LETTER = Letter(name="<b>Ann</b>", model="m@1", subject="decision", decision="No", wanted="Yes")


@pytest.fixture
def template(tmp_path):
    def template(text):
        (path := tmp_path / "mine.html").write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return template


def test_a_template_lays_out_each_letter_of_a_report_and_a_single_one(load, template, tmp_path):
    model, mine = load("table"), template("<p>Für {{ reference }}: {{ decision }}</p>")
    model.report(tmp_path / "r.html", "c0", label="c1", template=mine, progress=False)
    expected = [(n.node_id, n.predicted_class) for n in model.nodes(label="c1", limit=90).nodes]
    assert re.findall("<p>Für (.*?): (.*?)</p>", (tmp_path / "r.html").read_text("utf-8")) == expected
    assert "<p>Für {}: {}</p>".format(*expected[0]) in model.letter(
        node_id=expected[0][0], target_class="c0", template=mine
    )
    with pytest.raises(InvalidRequestError, match="template is for letters"):
        model.report(tmp_path / "r.csv", "c0", template=mine)


def test_values_stay_text(template):
    mine = LetterTemplate(
        template("{% if name %}{% set who = name %}{% endif %}<i>{{ who | default('') }}</i>")
    )
    assert "<i>&lt;b&gt;Ann&lt;/b&gt;</i>" in "".join(mine.page("m@1", [LETTER]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\n{% if name %}", "line 2: Unexpected end"),
        ("a\n\n{% if name == 'x' %}{{ decison }}{% endif %}", "line 3: .*Did you mean 'decision'"),
        ("{% for each in changes %}\n{{ each.before }}{% endfor %}", "line 2: .*'before'"),
        ("\n{{ reasons[0].what }}", "line 2: .*no element 0"),
        ("\n{{ name | shout }}", "line 2: No filter"),
        ("\n{{ name.__class__ }}", "line 2: SecurityError"),
        ("\n{% include 'page.html' %}", "line 2: .*other files"),
        (b"\xff\xfe", "not UTF-8"),
        (" \n", "is empty"),
    ],
)
def test_a_broken_template_is_refused_before_any_work(load, template, tmp_path, text, cause):
    (out := tmp_path / "r.html").write_text("earlier")
    with pytest.raises(InvalidDataError, match=f"mine.html.*{cause}"):
        load("table").report(out, "c0", template=template(text), progress=lambda *_: pytest.fail("It began."))
    assert out.read_text() == "earlier"


def test_a_template_that_fails_on_one_person_loses_no_earlier_file(load, template, tmp_path):
    (out := tmp_path / "r.html").write_text("earlier")
    mine = template("{% if reference == 'n9' %}\n{{ 1 / 0 }}{% endif %}")
    with pytest.raises(InvalidDataError, match="line 2: ZeroDivisionError"):
        load("table").report(out, "c0", template=mine, progress=False)
    assert (out.read_text(), len([*tmp_path.iterdir()])) == ("earlier", 2)


def test_the_manual_lists_every_value_and_its_example_works(template, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/how-to/letters.md").read_text("utf-8")
    listed = re.findall(
        r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", manual.partition("## Your own")[2], re.M))
    )
    assert sorted(listed) == sorted(field.name for field in fields(Letter))
    example = LetterTemplate(template(re.search("```jinja\n(.*?)```", manual, re.DOTALL)[1]))
    assert "Go on." in "".join(example.page("m@1", [replace(LETTER, advice="Go on.")]))
