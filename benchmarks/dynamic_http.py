"""GRACIE's cost on each data set: training, and one query at a time over HTTP. Prints a Markdown table.

The data sets are those of `counterflow dynamic reproduce`, in the subfolder `temporal` of `--data`. The
queries are graphs at even steps through all snapshots, first by id, and then sent inline.
"""

from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
from rig import counterflow_server, print_table, run_counterflow
from trained import parser_for

from counterflow.client import Client
from training.dynamic.reproduction.studies import DATA_SETS, DataSet

QUERIES = 100


def median_ms(client: Client, queries: list[dict[str, Any]], verify: bool = False) -> str:
    times, valid = [], 0
    for query in queries:
        started = perf_counter()
        valid += client.dynamic_counterfactual(**query, verify=verify).valid
        times.append(1000 * (perf_counter() - started))
    return f"{median(times):.1f}" + ("" if valid == len(queries) else f" ({valid} of {len(queries)} valid)")


def row(store: Path, folder: Path, data_set: DataSet) -> list[str]:
    name = data_set.file.split(".")[0]
    options = "--name", name, "--oracle", data_set.oracle, "--store", store, "--device", "cpu"
    cost = run_counterflow("dynamic", "train", folder / data_set.file, *options)
    with counterflow_server(store, [name]) as url, Client(url) as client:
        offsets = np.linspace(0, client.dynamic_graphs(limit=0).total - 1, QUERIES, dtype=int)
        ids = [client.dynamic_graphs(limit=1, offset=offset).graphs[0].graph_id for offset in offsets]
        stored = [{"graph_id": graph_id} for graph_id in ids]
        inline = [{"graph": client.dynamic_classify(graph_id).graph} for graph_id in ids]
        times = median_ms(client, stored), median_ms(client, inline), median_ms(client, inline, verify=True)
    return [data_set.name, *(f"{value:,.0f}" for value in cost), *times]


def main() -> None:
    options = parser_for(__doc__).parse_args()
    print_table(
        ["Data set", "Training, s", "Training, MiB", "Stored, ms", "Inline, ms", "Inline and verified, ms"],
        (
            row(options.store, options.data / "temporal", data_set)
            for data_set in DATA_SETS
            if data_set.published
        ),
    )


if __name__ == "__main__":
    main()
