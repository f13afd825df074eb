"""Time and memory of `counterflow demo` and `counterflow train`. Prints Markdown tables.

    python benchmarks/training_cost.py --store DIR "NAME SOURCE [OPTIONS]" ...

Each argument is one training, with the defaults but for its options. Its bundle is then served, and the
memory of all the server's processes is read after 200 answers.
"""

import argparse
import shlex
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from rig import Footprint, counterflow_server, demo_server, print_table, run_counterflow

from counterflow.client import Client, CounterfactualQuery
from counterflow.store import Store


def demo_seconds() -> float:
    """From an empty store and a cold cache to the first answer."""
    started = time.monotonic()
    with TemporaryDirectory() as store, demo_server(Path(store)) as url, Client(url) as client:
        client.counterfactual(client.nodes(limit=1).nodes[0].node_id)
        return time.monotonic() - started


def row(store: Path, name: str, *arguments: str) -> list[str]:
    cost = run_counterflow("train", *arguments, "--name", name, "--store", store, "--device", "cpu")
    bundle = Store(store).open(name)
    with counterflow_server(store, [name]) as url, Client(url) as client:
        nodes = client.nodes(limit=100).nodes
        for method in ("ecinn", "sparse"):
            client.counterfactual_batch(
                [CounterfactualQuery(node_id=n.node_id, method=method) for n in nodes]
            )
        serving = Footprint.of(url).resident
    stored = sum(path.stat().st_size for path in bundle.path.iterdir()) / 2**20
    scores = (bundle.manifest.metrics[key]["macro_f1"] for key in ("flow", "gcn", "baseline"))
    return [
        name,
        *(f"{value:,.0f}" for value in (*cost, stored, serving)),
        " / ".join(f"{s:.2f}" for s in scores),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", type=Path, required=True, help="where the bundles are published")
    parser.add_argument("trainings", nargs="*", type=shlex.split)
    options = parser.parse_args()
    print_table(["Command", "Seconds to the first answer"], [["`counterflow demo`", f"{demo_seconds():.0f}"]])
    print_table(
        [
            "Model",
            "Training, s",
            "Training, MiB",
            "Bundle, MiB",
            "Serving, MiB",
            "Macro F1: flow / GCN / baseline",
        ],
        (row(options.store, *training) for training in options.trainings),
    )


if __name__ == "__main__":
    main()
