"""What other programs may rely on, and that no imports run in a circle."""

import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import grimp
import typer
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

import counterflow_cli
from counterflow.graphs.text import words
from service.app import create_app
from service.settings import Settings

ROOT = Path(__file__).parents[1]
PACKAGES = ("counterflow", "training", "service")


def released(file):
    """The file may gain names, and never loses one."""
    lines = (ROOT / "tests/fixtures" / file).read_text().splitlines()
    return {name: names.strip() for name, _, names in (line.partition(":") for line in lines)}


def modules(package):
    for path in (ROOT / package).rglob("*.py"):
        yield (
            ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"),
            path.read_text(),
        )


def test_no_file_imports_itself_through_others():
    """import-linter compares siblings, and so misses a circle through a package's own `__init__`."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) - {name} for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 200


def test_the_three_main_classes_load_on_first_use():
    code = (
        "import sys; from counterflow import Client; assert 'torch' not in sys.modules; "
        "from counterflow import NodeModel, Store; print(Client.__name__, NodeModel.__name__, Store.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "Client",
        "NodeModel",
        "Store",
    ]


def test_a_server_or_one_answer_loads_none_of_the_heavy_libraries():
    store, code = (
        Path(__file__).parent / "fixtures/store-3",
        (
            "import sys, counterflow_cli, service.server; from counterflow import NodeModel, Store; "
            "NodeModel(Store(sys.argv[1]).open('tiny-conditional'), 'cpu', compiled=False).warm(); "
            "print(*sys.modules)"
        ),
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, store], text=True).split()
    heavy = {"sklearn", "pandas", "pyarrow", "scipy.stats", "torch_geometric", "matplotlib", "numba", "dask"}
    assert heavy.isdisjoint(loaded)


def test_the_stop_words_are_scikit_learn_s():
    assert words(" ".join([*ENGLISH_STOP_WORDS, "graph"])) == ["graph"]


def test_the_public_names_are_the_released_ones():
    public = {
        name: " ".join(sorted(import_module(name).__all__))
        for package in PACKAGES
        for name, source in modules(package)
        if "\n__all__ = " in source
    }
    assert public == released("public.txt")
    for name, names in public.items():
        assert all(hasattr(import_module(name), each) for each in names.split()), name


def flags(command, name):
    for word, each in getattr(command, "commands", {}).items():
        yield from flags(each, f"{name} {word}")
    if command.params:
        given = [flag for option in command.params for flag in option.opts + option.secondary_opts]
        yield name, [flag for flag in given if flag.startswith("--")]


def interfaces():
    """Each command with its flags, each route with its parameters, and the server's settings."""
    found = dict(flags(typer.main.get_command(counterflow_cli.app), "counterflow"))
    for path, methods in create_app(Settings(device="cpu")).openapi()["paths"].items():
        for method, route in methods.items():
            found[f"{method.upper()} {path}"] = [each["name"] for each in route.get("parameters", ())]
    found["settings"] = Settings.model_fields
    return {name: " ".join(sorted(names)) for name, names in found.items()}


def test_the_commands_routes_and_settings_are_the_released_ones():
    assert interfaces() == released("public-interfaces.txt")
