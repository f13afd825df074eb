"""Where graphs come from: built-in names, a user's files, and PyG.

Each format's reader gives `assemble.Parts`, so that all formats share one set of rules.
"""

from training.sources.assemble import Loaded
from training.sources.load import load_source
from training.sources.options import SourceOptions
from training.sources.pyg import from_pyg

__all__ = ["Loaded", "SourceOptions", "from_pyg", "load_source"]
