"""The command that writes the docs' tables."""

import sys

import pytest

from benchmarks import tables

PAGE = """Before.

<!-- measured: a 2 -->
| old |
| --- |

| unmarked |
| --- |

<!-- measured: b 1 -->
| other |
"""


def run(monkeypatch, tmp_path, code):
    monkeypatch.setattr(tables, "DOCS", tmp_path)
    monkeypatch.setattr(tables, "JOBS", {"a": tables.Job((sys.executable, "-c", code, "{data}"))})
    monkeypatch.setattr(sys, "argv", ["tables", "--store", str(tmp_path / "store"), "--data", "there"])
    tables.main()
    return (tmp_path / "page.md").read_text()


def test_every_marked_table_has_a_job_and_every_job_a_table():
    pages = "".join(page.read_text("utf-8") for page in tables.DOCS.rglob("*.md"))
    marks = [(match["job"], match["place"]) for match in tables.MARKED.finditer(pages)]
    assert {job for job, _ in marks} == set(tables.JOBS)
    assert len(set(marks)) == pages.count("<!-- measured")


def test_a_job_replaces_its_own_tables_and_is_not_run_twice(monkeypatch, tmp_path):
    (tmp_path / "page.md").write_text(PAGE)
    written = run(monkeypatch, tmp_path, r"import sys; print(f'| first |\n\n| {sys.argv[1]} |\n| 1 |')")
    assert written == PAGE.replace("| old |\n| --- |", "| there |\n| 1 |")
    assert run(monkeypatch, tmp_path, "raise SystemExit(1)") == written


def test_a_job_that_fails_changes_nothing(monkeypatch, tmp_path):
    (tmp_path / "page.md").write_text(PAGE)
    with pytest.raises(SystemExit, match="The job a failed"):
        run(monkeypatch, tmp_path, r"print('| 1 |\n\n| half |'); raise SystemExit(1)")
    assert (tmp_path / "page.md").read_text() == PAGE
    assert not (tmp_path / "store").exists()
