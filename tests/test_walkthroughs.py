"""The walk-throughs, run as their pages give them, and the links between the pages."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import counterflow_cli
from counterflow.answers import Explanation
from service.app import create_app
from tests.graphs import assert_same
from tests.letters import steps
from tests.service.harness import Server

ROOT = Path(__file__).parents[1]
ADDRESS = "http://127.0.0.1:8000"


class Reader:
    """Runs a page's blocks in order. Commands run in this process, which has imported PyTorch already."""

    def __init__(self, monkeypatch, capsys):
        self.monkeypatch, self.capsys = monkeypatch, capsys
        self.names, self.server, self.printed = {}, None, ""
        monkeypatch.setattr("service.server.serve", self.serve)

    def follow(self, page):
        for language, block in re.findall(
            r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S
        ):
            if language == "text":
                assert re.search(pattern(block), plain(self.printed)), f"{block}\nis not in\n{self.printed}"
                continue
            if language == "toml":
                with Path("profile.toml").open("a", encoding="utf-8") as file:
                    file.write(f"\n{block}")
            elif language == "python":
                exec(block, self.names)
            else:
                for line in block.replace("\\\n", "").splitlines():
                    program, *arguments = shlex.split(line, comments=True)
                    getattr(self, program)(*arguments)
            self.printed = self.capsys.readouterr().out

    def python(self, script):
        runpy.run_path(script, run_name="__main__")

    def cp(self, source, target):
        shutil.copy(source, target)

    def export(self, assignment):
        self.monkeypatch.setenv(*assignment.split("="))

    def counterflow(self, *arguments):
        self.monkeypatch.setattr(sys, "argv", ["counterflow", *arguments])
        with pytest.raises(SystemExit) as stop:
            counterflow_cli.main()
        assert not stop.value.code

    def serve(self, settings):
        assert f"http://{settings.host}:{settings.port}" == ADDRESS
        self.server = Server(create_app(settings.model_copy(update={"search_process": False})))

    def curl(self, *arguments):
        here = [each.replace(ADDRESS, "http://{}:{}".format(*self.server.address)) for each in arguments]
        print(subprocess.check_output(["curl", "--noproxy", "*", *here], text=True, timeout=60))


def plain(text):
    """Without the spacing, and the figures that differ between machines."""
    return re.sub(r"\d+([.,]\d+)*", "0", " ".join(text.split()))


def pattern(shown):
    return ".*".join(re.escape(plain(part)) for part in shown.split("…"))


@pytest.fixture
def reader(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("STORE", "HOST", "PORT", "API_KEY", "TRUSTED_FACTORIES"):
        monkeypatch.delenv(f"COUNTERFLOW_{name}", raising=False)
    monkeypatch.setenv("COUNTERFLOW_DEVICE", "cpu")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.syspath_prepend(tmp_path)  # As a notebook does with its folder.
    yield (reader := Reader(monkeypatch, capsys))
    if reader.server:
        reader.server.stop()


def test_from_a_table_to_letters_and_an_audit(reader, tmp_path):
    reader.follow("tutorials/table.md")
    letters = (tmp_path / "letters.html").read_text(encoding="utf-8")
    advised = {what for what, _, _ in steps(letters)}
    assert "Amount borrowed" in advised
    assert not advised & {"District", "Group", "Age", "Monthly instalment"}
    assert "District stands in for Group" in (tmp_path / "audit.html").read_text(encoding="utf-8")


def test_from_a_fraud_model_to_a_served_explanation(reader, tmp_path):
    reader.follow("tutorials/model.md")
    served = Explanation.model_validate_json(reader.printed)
    assert_same(served, reader.names["answer"])
    assert (tmp_path / "counterfactual.png").read_bytes().startswith(b"\x89PNG")


def test_a_recommender_and_a_model_of_molecules(reader):
    reader.follow("how-to/pairs-and-graphs.md")
    names = reader.names
    assert names["call"](names["module"], names["Batch"].from_data_list([names["edited"]])).argmax() == 0


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{file}#{anchor}"
