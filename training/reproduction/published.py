"""Table 5.2 of the thesis, which states σ = 0.5. Its "accuracy" is the share `found`."""

_METRICS = ("tp", "fp", "magnitude", "irrelevant", "found")
_ROWS = {
    ("ECINN", 1.0): (0.165, 0.000037, 0.22, 0.07, 1.0),
    ("ECINN", 2.0): (0.437, 0.00025, 0.44, 0.14, 1.0),
    ("Wachter (DC)", None): (0.9999, 0.259, 24.2, 23.35, 0.22),
    ("Wachter (DC, no edges)", None): (0.3, 0.122, 0.75, 0.7, 1.0),
    ("Wachter (GC)", None): (0.109, 0.079, 0.63, 0.625, 0.675),
    ("Wachter (GC, no edges)", None): (0.109, 0.04, 0.58, 0.55, 1.0),
}

PUBLISHED: dict[tuple[str, float | None], dict[str, float]] = {
    row: dict(zip(_METRICS, values, strict=True)) for row, values in _ROWS.items()
}
"""By method and `w`."""
