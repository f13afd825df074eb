"""What other programs may rely on, and which package may rely on which."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "counterflow": {"counterflow"},
    "training": {"counterflow", "training"},
    "service": {"counterflow", "service"},
}
RELEASED = dict(line.split(": ") for line in (ROOT / "tests/fixtures/public.txt").read_text().splitlines())


def modules(package):
    for path in (ROOT / package).rglob("*.py"):
        yield (
            ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"),
            path.read_text(),
        )


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    for name, source in modules(package):
        imported = set()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                imported |= {each.split(".")[0] for each in names}
        assert imported & {*MAY_IMPORT, "counterflow_cli", "tests"} <= MAY_IMPORT[package], name


def test_the_public_names_are_the_released_ones():
    """`public.txt` may gain names, and never loses one."""
    public = {
        name: " ".join(sorted(import_module(name).__all__))
        for package in MAY_IMPORT
        for name, source in modules(package)
        if "\n__all__ = " in source
    }
    assert public == RELEASED
    for name, names in RELEASED.items():
        assert all(hasattr(import_module(name), each) for each in names.split()), name
