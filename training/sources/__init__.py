"""Where graphs come from: built-in names, a user's files, and PyG.

Each format is parsed into `Parts`. `NodeReader` reads their node table, by a model's stored `Schema` or with
`inference` guessing its columns. `assemble` makes the graph.
"""

from training.sources.assemble import Loaded
from training.sources.load import load_source
from training.sources.options import SourceOptions
from training.sources.pyg import from_pyg

__all__ = ["Loaded", "SourceOptions", "from_pyg", "load_source"]
