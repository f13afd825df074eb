"""This checkout against another, in process. Prints Markdown tables.

    python benchmarks/against_release.py --store DIR --other CHECKOUT --other-store DIR MODEL...

Each side answers from its own store, which it has trained with its own defaults. Both get the same random
nodes and take turns. Where a side lacks the bulk call, `answer` stands in for it.
"""

import argparse
import multiprocessing
import os
import random
import sys
from pathlib import Path
from statistics import fmean, median
from time import perf_counter

ROUNDS, SINGLES, BULK, ASKED = 20, 100, 10_000, 500


def serve(checkout, store, pipe):
    """Time what the other end asks for. It imports the checkout's own package."""
    sys.path.insert(0, str(checkout))
    from counterflow.node_model import NodeModel
    from counterflow.queries import CounterfactualQuery
    from counterflow.store import Store

    def singles(seed):
        times = []
        for node_id in random.Random(seed).choices(ids, k=SINGLES):
            query, started = CounterfactualQuery(node_id=node_id), perf_counter()
            model.explain(query)
            times.append(1000 * (perf_counter() - started))
        return times

    def bulk(seed):
        chosen = random.Random(seed).choices(ids, k=BULK)
        queries, started = [CounterfactualQuery(node_id=each) for each in chosen], perf_counter()
        if hasattr(model, "explain_many"):
            model.explain_many(chosen, progress=False)
        else:
            model.answer(queries)
        return [1000 * (perf_counter() - started)]

    def quality(method):
        queries = [
            CounterfactualQuery(node_id=each, method=method)
            for each in random.Random(0).choices(ids, k=ASKED)
        ]
        edits = [answer.summary.changed for answer in model.answer(queries) if answer.valid]
        return f"{len(edits) / ASKED:.1%}, {fmean(edits):.1f}"

    for task, argument in iter(pipe.recv, None):
        if task == "load":
            model = NodeModel(Store(store).open(argument), "cpu")
            model.warm()
            ids = [node.node_id for node in model.nodes(limit=10**6).nodes]
        pipe.send({"load": list, "singles": singles, "bulk": bulk, "quality": quality}[task](argument))


def main():
    from rig import print_table

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--other", type=Path, required=True, help="the other checkout")
    parser.add_argument("--other-store", type=Path, required=True)
    parser.add_argument("--bulk", nargs="*", default=[], help="the models to time in bulk too")
    parser.add_argument("models", nargs="+")
    options = parser.parse_args()
    context, pipes = multiprocessing.get_context("spawn"), []
    os.environ.pop("OMP_NUM_THREADS", None)
    for side in ((Path(__file__).parents[1], options.store), (options.other, options.other_store)):
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=[*side, theirs], daemon=True).start()
        pipes.append(ours)

    def ask(pipe, *task):
        pipe.send(task)
        return pipe.recv()

    qualities = []

    def rows():
        for name in options.models:
            for pipe in pipes:
                ask(pipe, "load", name)
            for method in ("ecinn", "sparse"):
                qualities.append([f"{name}, {method}", *(ask(pipe, "quality", method) for pipe in pipes)])
            for task, rounds in (("singles", ROUNDS), ("bulk", 3 * (name in options.bulk))):
                turns = [[ask(pipe, task, seed) for pipe in pipes] for seed in range(rounds)]
                if turns:
                    new, old = (
                        median(ms for turn in side for ms in turn) for side in zip(*turns, strict=True)
                    )
                    what = "one answer" if task == "singles" else f"{BULK:,} answers"
                    yield f"{name}, {what}", f"{new:,.3f}", f"{old:,.3f}", f"{old / new:.1f}×"

    print_table(["Median ms", "This checkout", "The other", "Ratio"], rows())
    print_table(["Found, and mean edits", "This checkout", "The other"], qualities)
    for pipe in pipes:
        pipe.send(None)


if __name__ == "__main__":
    main()
