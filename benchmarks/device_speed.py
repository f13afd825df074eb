"""Verified ECINN answers on one device, at 1,433 features. Prints a Markdown table.

    python benchmarks/device_speed.py --store DIR --cora FOLDER --device cuda

`compute_ms` is what a reply reports for one answer. "As arrays" is the rate of full batches up to checked
results on the host, and "as replies" includes reading each query and building its reply in Python.
The continuous features are those of a synthetic graph of Cora's size.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from power_law import write_graph
from rig import print_table, train_if_missing
from timing import Trial, random_queries

from counterflow.explainers.search.problem import Effort
from counterflow.node.parse import scalars
from counterflow.node.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.store import Store

SECONDS = 3


def calls_a_second(call: Callable[[], object]) -> float:
    call()
    calls, started = 0, perf_counter()
    while (elapsed := perf_counter() - started) < SECONDS:
        call()
        calls += 1
    return calls / elapsed


def row(store: Path, name: str, device: str) -> list[str]:
    bundle = Store(store).open(name)
    model, trained = NodeModel(bundle, device), BundleParts.load(bundle)
    model.warm()
    single = Trial(model, random_queries(trained, 500)).run()
    engine = model._engine
    queries = random_queries(trained, engine.batch_size)
    table = scalars([model._reader.read(query) for query in queries])

    def arrays() -> object:
        if engine.captured is not None and len(table) <= engine.captured.largest:
            return engine.captured(table)
        return engine.plain_ecinn(table.to(engine.device), Effort()).cpu()

    rates = (len(queries) * calls_a_second(call) for call in (arrays, lambda: model.answer(queries)))
    compute = median(answer.timing.compute_ms for answer in single.answers)
    return [name, f"{single.found:.1%}", f"{compute:.2f}", str(len(queries)), *(f"{r:,.0f}" for r in rates)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", type=Path, required=True, help="bundles that it lacks are trained into it")
    parser.add_argument("--cora", default="cora", help="Cora's folder; by default it is downloaded")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    train_if_missing(options.store, "cora", options.cora)
    with TemporaryDirectory() as folder:
        write_graph(Path(folder), 2_708, 1_433)
        train_if_missing(options.store, "wide-synthetic", folder)
    print_table(
        [
            f"On {options.device}",
            "Found",
            "`compute_ms`",
            "Batch",
            "As arrays, a second",
            "As replies, a second",
        ],
        (row(options.store, name, options.device) for name in ("wide-synthetic", "cora")),
    )


if __name__ == "__main__":
    main()
