"""How large a source may be. Each limit is checked before the memory that it guards is taken."""

from counterflow.errors import InvalidDataError

MAX_NODES = 5_000_000
MAX_FEATURES = 200_000
MAX_CLASSES = 1_000
MAX_SPELLINGS = 10 * MAX_CLASSES
"""Different cells in a column of classes or categories, before their spellings are merged."""
MAX_ROWS = 100_000_000
"""The rows of any table, and so the links."""
MAX_VALUES = 250_000_000
"""Cells of a table or of a dense matrix, and stored entries of a sparse one."""
MAX_BYTES = 2**31
"""The size of one file, once decompressed."""
MAX_DOCUMENT_BYTES = 2**29
"""The same for JSON, XML and xlsx, which take many times their size once parsed."""
MAX_LINE = 2**24


def check(amount: int, limit: int, unit: str, where: str) -> None:
    if amount > limit:
        raise InvalidDataError(
            f"{where} has more than {limit:,} {unit}, which is the limit. Export a smaller part of the data."
        )


def check_matrix(rows: int, columns: int, values: int, where: str) -> None:
    check(rows, MAX_NODES, "nodes", where)
    check(columns, MAX_FEATURES, "features", where)
    check(values, MAX_VALUES, "values", where)
