"""The examples of the README and the manual, run as their pages give them.

A page's `sh` and `python` blocks run in order, in an empty folder. A `text` block must match what the block
before it printed, apart from spacing and figures, and `…` stands for any text. A comment on the line above a
block changes that:

    <!-- not run: REASON -->    The block is skipped.
    <!-- file: NAME -->         The block is added to that file.
    <!-- given: COMMAND -->     That command runs first. The page's prose has told the reader to run it.
    <!-- rows vary -->          The rows of the shown table depend on the weights, so only its header counts.

To save time, commands run in this process, and training is short and done once for all pages.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import counterflow_cli
from counterflow.answers import Explanation
from service.app import create_app
from tests.graphs import assert_same
from tests.letters import steps
from tests.service.fakes import wait_until
from tests.service.harness import Server
from training import pipeline

ROOT = Path(__file__).parents[1]
PAGES = [str(page.relative_to(ROOT)) for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])]
ADDRESS = "http://127.0.0.1:8000"
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
EPOCHS, TWINS = 4, 3
SHORTER = {
    ("adopt",): ["--epochs", "1"],
    ("audit",): ["--max-nodes", "300"],
    ("dynamic", "train"): ["--graphs", "40", "--steps", "20"],
    ("evaluate",): ["--pairs", "1"],
    ("loadtest",): ["--duration", "0.1"],
}


class Reader:
    """Follows a page as a user would, with one Python session and at most one server."""

    def __init__(self, monkeypatch, capsys):
        self.monkeypatch, self.capsys = monkeypatch, capsys
        self.names, self.server, self.printed = {}, None, ""
        monkeypatch.setattr("service.server.serve", self.serve)

    def follow(self, page):
        for note, language, block in BLOCK.findall((ROOT / page).read_text("utf-8")):
            mark, _, argument = note.partition(": ")
            if mark == "not run":
                continue
            if mark == "given":
                self.shell(argument)
            if mark == "file":
                with Path(argument).open("a", encoding="utf-8") as file:
                    file.write("\n" * bool(file.tell()) + block)
            elif language == "text":
                self.compare(
                    re.sub(r"(?m)(^ .*\n)(?: .*\n)+", r"\1", block) if mark == "rows vary" else block
                )
            else:
                assert language in ("sh", "python"), f"Mark this block as a file, or as not run:\n{block}"
                assert not re.search(r"://(?!127\.0\.0\.1:)", block), f"Mark this block as not run:\n{block}"
                self.capsys.readouterr()
                (self.shell if language == "sh" else self.python)(block)
                self.printed = self.capsys.readouterr().out

    def compare(self, shown):
        pattern = ".*".join(re.escape(plain(part)) for part in shown.split("…"))
        assert re.search(pattern, plain(self.printed)), f"{shown}\nis not in\n{self.printed}"

    def python(self, code):
        exec(self.addressed(code), self.names)

    def shell(self, script):
        for line in script.replace("\\\n", "").splitlines():
            match shlex.split(self.addressed(line).removesuffix("&"), comments=True):
                case ["counterflow", *arguments]:
                    self.counterflow(arguments)
                case ["python", script]:
                    runpy.run_path(script, run_name="__main__")
                case ["export", *_]:
                    for name in re.findall(r"(\w+)=", line):
                        self.monkeypatch.setenv(name, bash(f'{line}; printf %s "${name}"'))
                case [".", ".venv/bin/activate"]:
                    assert sys.prefix != sys.base_prefix
                case [program, *_]:
                    assert program in ("cp", "curl", "echo"), f"Mark this block as not run:\n{script}"
                    print(bash(self.addressed(line)))

    def counterflow(self, arguments):
        shorter = SHORTER.get(tuple(arguments[:1]), SHORTER.get(tuple(arguments[:2]), []))
        self.monkeypatch.setattr(sys, "argv", ["counterflow", *arguments, *shorter])
        with pytest.raises(SystemExit) as stop:
            counterflow_cli.main()
        assert not stop.value.code

    def serve(self, settings):
        assert (self.server, f"http://{settings.host}:{settings.port}") == (None, ADDRESS)
        self.server = Server(create_app(settings.model_copy(update={"search_process": False})))
        wait_until(lambda: self.server.get("/readyz").is_success)

    def addressed(self, code):
        """Point an example at the test's own server, and never at whatever listens on the usual port."""
        if not re.search(r":8000|Client\(", code):
            return code
        assert self.server, f"The page has started no server for:\n{code}"
        assert ADDRESS in code, f"Write the address as {ADDRESS} in:\n{code}"
        return code.replace(ADDRESS, "http://{}:{}".format(*self.server.address))


def bash(line):
    return subprocess.check_output(["bash", "-c", line], text=True, timeout=60)


def plain(text):
    """Remove the spacing, and the figures and plurals that differ between machines. Versions stay."""
    return re.sub(r"(?<![@\d])\d+([.,]\d+)*( change)?(?(2)s?)", r"0\2", " ".join(text.split()))


@pytest.fixture(scope="module")
def train_briefly():
    """Stands in for `train`. A graph is trained once for each recipe."""
    train, trained = pipeline.train, {}

    def train_briefly(graph, recipe, **options):
        key = graph.source, graph.edges.shape, repr(recipe)
        if key not in trained:
            trained[key] = train(graph, replace(recipe, epochs=EPOCHS), **options)
        return trained[key]

    return train_briefly


@pytest.fixture
def reader(monkeypatch, capsys, tmp_path, train_briefly):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("COUNTERFLOW_")]:
        monkeypatch.delenv(name)
    for name, value in {"COUNTERFLOW_DEVICE": "cpu", "COLUMNS": "200", "no_proxy": "*"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(pipeline, "train", train_briefly)
    monkeypatch.setattr("training.fit.twins.TWINS", TWINS)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.syspath_prepend(tmp_path)  # As a notebook does with its folder.
    yield (reader := Reader(monkeypatch, capsys))
    if reader.server:
        reader.server.stop()


def letters_and_an_audit(reader):
    advised = {what for what, _, _ in steps(Path("letters.html").read_text("utf-8"))}
    assert "Amount borrowed" in advised
    assert not advised & {"District", "Group", "Age", "Monthly instalment"}
    assert "District stands in for Group" in Path("audit.html").read_text("utf-8")


def the_same_answer_served(reader):
    assert_same(Explanation.model_validate_json(reader.printed), reader.names["answer"])
    assert Path("counterfactual.png").read_bytes().startswith(b"\x89PNG")


def a_harmless_molecule(reader):
    names = reader.names
    assert names["call"](names["module"], names["Batch"].from_data_list([names["edited"]])).argmax() == 0


OUTCOMES = {
    "docs/tutorials/table.md": letters_and_an_audit,
    "docs/tutorials/model.md": the_same_answer_served,
    "docs/how-to/pairs-and-graphs.md": a_harmless_molecule,
}


def has_examples(page):
    return any(
        not note.startswith("not run: ") for note, _, _ in BLOCK.findall((ROOT / page).read_text("utf-8"))
    )


@pytest.mark.parametrize("page", sorted({*filter(has_examples, PAGES), *OUTCOMES}))
def test_the_examples_run_and_print_what_is_shown(reader, page):
    reader.follow(page)
    if page in OUTCOMES:
        OUTCOMES[page](reader)


@pytest.mark.parametrize(
    ("blocks", "complaint"),
    [
        ("```python\nprint('m@1 is refused')\n```\n```text\nm@1 is approved\n```", "is not in"),
        ("```python\nprint('m@1 is refused')\n```\n```text\nm@2 is refused\n```", "is not in"),
        ("```toml\ndesired = 1\n```", "Mark this block"),
    ],
)
def test_a_page_fails_if_it_shows_other_output_or_has_a_block_that_nothing_runs(reader, blocks, complaint):
    (page := Path("page.md").absolute()).write_text(blocks)
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(page)


@pytest.mark.parametrize("page", [page for page in PAGES if not page.startswith("docs/")])
def test_the_links_outside_the_site_lead_somewhere(page):
    """`make docs` checks those of the manual."""
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8")):
        target = ROOT / (file or page)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{file}#{anchor}"
