import numpy as np
import pytest
from scipy import sparse

from training.sources import SourceOptions, load_source


@pytest.fixture
def load(tmp_path):
    """Write files into a folder and read it. `nodes` and `edges` are the text of the two usual tables."""

    def run(nodes=None, edges=None, files=None, source=".", **options):
        for name, content in ({"nodes.csv": nodes, "edges.csv": edges} | (files or {})).items():
            if content is not None:
                (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_source(tmp_path / source, SourceOptions(**options))

    return run


@pytest.fixture
def plain():
    """A graph as built-in values that compare with `==`."""

    def convert(graph):
        x = graph.x.toarray() if sparse.issparse(graph.x) else graph.x
        columns = np.split(x, np.cumsum([feature.width for feature in graph.features])[:-1], axis=1)
        return {
            "ids": list(graph.ids),
            "edges": graph.edges.T.tolist(),
            "labels": [graph.classes[label] if label >= 0 else None for label in graph.labels],
            "features": {
                feature.name: (
                    feature.kind,
                    [feature.categories[code] for code in values.argmax(axis=1)]
                    if feature.categories
                    else values[:, 0].tolist(),
                )
                for feature, values in zip(graph.features, columns, strict=True)
            },
        }

    return convert
