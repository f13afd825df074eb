"""Time and memory of `counterflow demo` and `counterflow train`. Prints a Markdown table.

Each training has the defaults.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from rig import demo_server, print_table, run_counterflow
from trained import LABELS, parser_for, source_of

from counterflow.client import Client
from counterflow.store import Store


def demo_seconds() -> float:
    """From an empty store and a cold cache to the first answer."""
    started = time.monotonic()
    with TemporaryDirectory() as store, demo_server(Path(store)) as url, Client(url) as client:
        client.counterfactual(client.nodes(limit=1).nodes[0].node_id)
        return time.monotonic() - started


def row(store: Path, name: str, data: Path) -> list[str]:
    cost = run_counterflow(
        "train", source_of(name, data), "--name", name, "--store", store, "--device", "cpu", "--discard"
    )
    bundle = Store(store).open(name)
    stored = sum(path.stat().st_size for path in bundle.path.iterdir()) / 2**20
    return [LABELS[name], *(f"{value:,.0f}" for value in (*cost, stored))]


def main() -> None:
    options = parser_for(__doc__, ("synthetic", "loans", "papers", "cora")).parse_args()
    with TemporaryDirectory() as store:
        print_table(
            ["Graph", "Seconds", "Peak MiB", "Bundle, MiB"],
            [
                *(row(Path(store), name, options.data) for name in options.graphs),
                ["`counterflow demo`, to its first answer", f"{demo_seconds():.0f}", "", ""],
            ],
        )


if __name__ == "__main__":
    main()
