"""How much sooner two workers write a report than one, on link answers. Prints a Markdown table.

Times are of the whole command, so they include the start of the cluster and of each worker.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from power_law import write_graph
from rig import print_table, run_counterflow
from trained import parser_for

from counterflow.fast.cpu.compiler import COMPILER
from counterflow.store import Store

WAYS = {"One process of one thread": (), "`--workers 1`": ("--workers", 1), "`--workers 2`": ("--workers", 2)}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    options = parser.parse_args()
    name, store = f"power-law-{options.nodes}", ("--store", options.store, "--device", "cpu")
    asked = "--to-class", "0", "--request", '{"method": "links"}'
    COMPILER.start().wait()
    with TemporaryDirectory() as folder:
        if not Store(options.store).versions(name):
            write_graph(Path(folder), options.nodes)
            run_counterflow("train", folder, "--name", name, "--no-twins", *store)
        files = [Path(folder, f"{place}.parquet") for place in range(len(WAYS))]
        seconds = [
            run_counterflow("report", name, *asked, "--out", out, *store, *flags, OMP_NUM_THREADS="1").seconds
            for out, flags in zip(files, WAYS.values(), strict=True)
        ]
        if len({file.read_bytes() for file in files}) > 1:
            sys.exit("The reports differ, so there is no figure.")
    print_table(
        [
            f"`links` for all {options.nodes:,} nodes of a synthetic graph",
            "Seconds",
            "Speed against one worker",
        ],
        ([way, f"{each:.1f}", f"{seconds[1] / each:.2f}"] for way, each in zip(WAYS, seconds, strict=True)),
    )


if __name__ == "__main__":
    main()
