import pytest
from scipy import sparse

from training.sources import SourceOptions, load_source
from training.sources.summary import summarise

TEXT = SourceOptions(text=("title", "abstract"), ignore=("keywords", "year"))


@pytest.mark.parametrize(
    ("source", "counts", "kind", "largest"),
    [
        ("linqs/cora", (2708, 5278, 1433), "binary", ("Neural_Networks", 818)),
        ("planetoid_plain/Cora", (2708, 5278, 1433), "binary", ("Neural_Networks", 818)),
        ("cora_ml", (2995, 8158, 2879), "weight", ("Neural_Networks", 857)),
        ("planetoid_plain/CiteSeer", (3327, 4552, 3703), "binary", ("DB", 701)),
        ("cora_ml/cora_ml.npz", (2995, 8158, 2879), "weight", ("Neural_Networks", 857)),
        ("coauthor_physics", (34493, 247962, 8415), "count", ("phys rev b", 17426)),
        ("neurips_2025", (2385, 22507, 2000), "binary", ("accept", 2263)),
    ],
)
def test_published_counts(data_dir, source, counts, kind, largest):
    loaded = load_source(data_dir / source, TEXT if "neurips" in source else SourceOptions())
    summary = summarise(loaded)
    assert sparse.issparse(loaded.graph.x)
    assert (summary["nodes"], summary["edges"], summary["features"]) == counts
    assert summary["feature_kinds"] == {kind: summary["words"]}
    assert largest in summary["classes"].items()


def test_iclr_leaks_are_dropped_or_named(data_dir):
    loaded = load_source(data_dir / "iclr_2018_2020", TEXT)
    assert {"github", "https", "com"}.isdisjoint(feature.name for feature in loaded.graph.features)
    assert any("'decision_detail' nearly gives the label away" in warning for warning in loaded.warnings)
    assert summarise(loaded)["isolated"] == 798
