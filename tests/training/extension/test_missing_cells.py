"""An extension keeps the mask of missing cells in step, and follows the profile's codes and formulas."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import save_file
from torch_geometric.nn.models import GraphSAGE

from counterflow.errors import InvalidDataError
from counterflow.features import first_columns
from counterflow.graphs.matrices import dense
from counterflow.models.parts import BundleParts
from counterflow.profile import Profile
from counterflow.store import Store
from tests.graphs import publish
from training.adopt import adopt
from training.extension import extend
from training.sources import SourceOptions, load_source

PROFILE = Profile(
    features={
        "points": {"missing": [99_999_999, -1]},
        "home": {"missing": ["unsaid"]},
        "yearly": {"formula": "12 * monthly"},
        "monthly": {"formula": "loan / term"},
    }
)
HEADER = "id,home,points,balance,loan,term,about"


@pytest.fixture(scope="module")
def models(once):
    """Models of 41 rows: `dense`, `sparse` with words, `old` without masks or integers, and `own`."""

    def fill(root):
        row = np.arange(41)
        table = pd.DataFrame({"id": [f"n{n}" for n in row], "home": np.resize(["rent", "own", "rent"], 41)})
        table = table.assign(points=row % 5 + 1, balance=row % 9 - 6, loan=500 + 25 * row, term=row % 3 + 7)
        table = table.assign(monthly=table.loan / table.term, yearly=12 * table.loan / table.term)
        table = table.assign(about=np.resize(["red fox", "blue fox"], 41), label=np.resize([*"pq"], 41))
        table.loc[[1, 2, 4], "balance"] = table.loc[[2, 5], "home"] = None
        table.loc[6, "home"], table.loc[7, "monthly"], table.loc[8, "loan"] = "unsaid", 84.4, None
        table.to_csv(path := root / "nodes.csv", index=False)
        plain = load_source(path, SourceOptions(ignore=("about",))).graph
        worded = load_source(path, SourceOptions(text=("about",))).graph
        for name, graph in (("dense", plain), ("sparse", worded)):
            publish(root / "store", graph, name, epochs=1, profile=PROFILE)
        features = tuple(replace(f, kind="continuous") if f.kind == "integer" else f for f in plain.features)
        reading = {**plain.reading, "columns": plain.reading["columns"] | {"balance": "continuous"}}
        publish(
            root / "store", replace(plain, features=features, missing=None, reading=reading), "old", epochs=1
        )

        numbers = load_source(
            path, SourceOptions(ignore=("about", "home"), keep_columns=True, read_classes=False)
        )
        shape = {"in_channels": 6, "hidden_channels": 2, "num_layers": 1}
        save_file(GraphSAGE(**shape).state_dict(), weights := root / "weights.safetensors")
        coded = Profile(features={"points": PROFILE.of("points")})
        factory = "torch_geometric.nn.models:GraphSAGE"
        Store(root / "store").publish(
            "own", adopt(numbers.graph, factory, weights, arguments=shape, profile=coded)
        )

    return once("missing-cells", fill)


@pytest.fixture
def grow(models, tmp_path):
    """Extend a model by files given as text. Return the result, and a reader of the new graph's cells."""
    store = Store(shutil.copytree(models / "store", tmp_path / "store"))

    def grow(name, **files):
        for flag, text in files.items():
            (tmp_path / f"{flag}.csv").write_text(text)
        paths = {flag: tmp_path / f"{flag}.csv" for flag in files}
        result = extend(store, name, device="cpu", progress=False, **paths)
        graph = BundleParts.load(store.open(name)).graph
        x, first = dense(graph.x), first_columns(graph.features)
        assert graph.missing is None or graph.missing.data.all()

        def cells(node, *names):
            return *(x[graph.rows[node], first[each]] for each in names), graph.blanks(graph.rows[node])

        return result, cells

    return grow


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_the_mask_follows_added_updated_and_removed_nodes(grow, name):
    rows = "x,,2,,700,7,fox\nn2,own,,,,,\nn4,,,-5,,,\ny,own,2,3,700,7,\nz,tent,2,3,700,7,fox"
    _, cells = grow(name, nodes=f"{HEADER}\n{rows}", remove_nodes="n0\nn1")
    assert cells("x", "balance") == (-2, ["home", "balance"])
    assert cells("n2", "balance") == (-2, ["balance"])
    assert cells("n4", "balance") == (-5, [])
    assert [cells(node)[0] for node in ("n3", "n5", "y", "z")] == [[], ["home"], [], ["home"]]
    _, cells = grow(name, nodes="id,points\nx,4")
    assert cells("x", "points") == (4, ["home", "balance"])
    _, cells = grow(name, remove_nodes="n3")
    assert [cells(node)[0] for node in ("n2", "n4", "n5")] == [["balance"], [], ["home"]]


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_a_declared_code_is_missing_and_gets_the_typical_value(grow, name):
    result, cells = grow(name, nodes=f"{HEADER}\nx,unsaid,99999999,1,700,7,fox\nn0,,-1,,,,")
    assert (cells("x", "points"), cells("n0", "points")) == ((3, ["home", "points"]), (3, ["points"]))
    assert (result.out_of_range, result.warnings) == (0, [])


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_a_formula_is_worked_out_unless_it_is_given_or_its_inputs_stay(grow, name):
    rows = [
        "blank,own,2,1,700,7,fox,",
        "given,own,2,1,700,7,fox,101",
        "guessed,own,2,1,800,,fox,",
        "endless,own,2,1,800,0,fox,",
        "n0,,,,1400,,,",
        "n7,,,,675,,,",
    ]
    _, cells = grow(name, nodes="\n".join([f"{HEADER},monthly", *rows]))
    found = {node: cells(node, "monthly", "yearly") for node in ("blank", "given", "guessed", "n0", "n7")}
    assert found == {
        "blank": (100, 1200, []),
        "given": (101, 1212, []),
        "guessed": (100, 1200, ["term", "monthly", "yearly"]),
        "n0": (200, 2400, []),
        "n7": (84.4, 1012.5, []),
    }
    value, blanks = cells("endless", "monthly")
    assert (100 < value < 150, blanks) == (True, ["monthly", "yearly"])
    _, cells = grow(name, nodes="id,term\nguessed,8")
    assert cells("guessed", "monthly", "yearly") == (100, 1200, [])


def test_whole_numbers_stay_whole_except_in_a_bundle_that_calls_them_continuous(grow):
    nodes = f"{HEADER},monthly,yearly\nx,own,,-2.5,700,7,,100,1200"
    with pytest.raises(InvalidDataError, match=r"line 2: 'balance' is a whole number, and cannot be -2\.5"):
        grow("dense", nodes=nodes)
    _, cells = grow("old", nodes=nodes)
    assert (cells("x", "balance"), cells("n1")) == ((-2.5, ["points"]), ([],))


def test_a_user_s_own_model_goes_on_reading_a_code(grow):
    _, cells = grow("own", nodes="id,points\nn0,99999999")
    assert (cells("n0", "points"), cells("n1")) == ((99_999_999, ["points"]), (["balance"],))
