"""Users' own models on real tasks: our answers, in process and served, beside a greedy search.

Prints a Markdown table. task_setups.py trains the models and credits the data. Each random node is asked for
an answer of features and one of links. task_judge.py makes every valid answer's printed changes by hand, and
runs the user's own call on the whole graph. Any false answer, and any that only the greedy search finds, is
written to standard error.
"""

import json
import os
import sys
from functools import partial
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import task_setups
import torch
from rig import _COUNTERFLOW, _server, print_table, processes_of
from task_judge import Judge, Link, Question, full_id
from trained import parser_for

from counterflow import Client, NodeModel

TASKS = {
    "bitcoin": "Bitcoin OTC, GINE",
    "films_sage": "IMDB, `to_hetero` GraphSAGE",
    "films_hgt": "IMDB, HGT",
    "counties": "US counties, GraphSAGE",
    "cora": "Cora, GCN with `transform`",
    "cora_normalised": "Cora, GCN on normalised rows",
}
HEADING = [
    *("Task", "Changes", "Asked", "Found / greedy", "Greedy alone", "Mean edits / greedy"),
    *("False", "Served the same", "Median CPU ms / served"),
]
MOST_LINKS, CANDIDATES = 5, 10


@torch.no_grad()
def questions(setup, count, seed):
    """Random nodes, each with a goal that it does not meet, and random nodes that it may be linked to."""
    rng, outputs = np.random.default_rng(seed), setup.output(setup.data)
    scored, *others = ([full_id(kind, name) for name in own] for kind, own in setup.ids.items())
    pools = others or [scored]
    for turn, row in enumerate(rng.permutation(len(scored))[:count]):
        candidates = [
            str(each) for pool in pools for each in rng.choice(pool, CANDIDATES // len(pools), False)
        ]
        yield Question(scored[row], candidates, **_goal(setup, outputs[row], turn, rng))


def _goal(setup, output, turn, rng):
    if setup.classes is None:  # At least 0.1 more; the other party; from 0.1 to 0.2 less.
        value = float(output)
        other_party = {"high": 0.0} if value > 0 else {"low": 0.0}
        return [{"low": value + 0.1}, other_party, {"low": value - 0.2, "high": value - 0.1}][turn % 3]
    threshold, count = setup.declared.get("threshold"), len(setup.classes)
    decided = int(output.sigmoid() >= threshold if threshold else output.argmax())
    return {"target": setup.classes[(decided + rng.integers(1, count)) % count]}


def request(question, method, most):
    goal = {"target_class": question.target, "min_value": question.low, "max_value": question.high}
    links = {"links": {"candidates": question.candidates}} if method == "links" else {}
    fields = {"node_id": question.node, "method": method, "constraints": {"max_changes": most, **links}}
    return fields | {name: value for name, value in goal.items() if value is not None}


def printed(answer):
    """The changes of a valid answer, as the judge takes them."""
    if not answer.valid:
        return None
    ratings = (
        None if e.action == "remove" else (e.attributes or {}).get("rating") for e in answer.link_changes
    )
    return {change.feature: change.after for change in answer.changes}, [
        Link(edit.action, edit.source, edit.target, edit.type, rating)
        for edit, rating in zip(answer.link_changes, ratings, strict=True)
    ]


def stated(answer):
    after = answer.counterfactual
    return after.value if answer.target_class is None else after.probabilities[answer.target_class]


def timed(ask, requests, server=()):
    """The answers, and the median of their milliseconds on the CPU, here and in the `server`'s processes."""

    def spent():
        return process_time() + sum(sum(process.cpu_times()[:2]) for process in server)

    answers, seconds = [], []
    for fields in requests:
        started = spent()
        answers.append(ask(fields))
        seconds.append(spent() - started)
    return answers, 1000 * median(seconds)


def kept(path, compute):
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def greedy_sizes(judge, asked, method, most):
    """The number of edits in each greedy answer, or `None`."""
    sizes = []
    for question in asked:
        answer = (judge.greedy_links if method == "links" else judge.greedy_features)(question, most)
        if answer and (fault := judge.fault(question, *answer, most)):
            sys.exit(f"The greedy answer to {question} fails on the whole graph. {fault}")
        sizes.append(answer and sum(map(len, answer)))
    return sizes


def compare(judge, model, url, asked, greedy, method, most):
    requests = [request(question, method, most) for question in asked]
    ours, here = timed(lambda fields: model.explain(**fields), requests)
    with Client(url, model="task") as client:
        served, there = timed(lambda fields: client.counterfactual(**fields), requests, processes_of(url))
    false, same, both, alone = 0, 0, [], 0
    for question, fields, answer, reply, size in zip(asked, requests, ours, served, greedy, strict=True):
        agree = (answer.status, printed(answer)) == (reply.status, printed(reply))
        agree &= abs(stated(answer) - stated(reply)) < 1e-5
        same += agree
        for each in [answer] if agree else [answer, reply]:
            if each.valid and (fault := judge.fault(question, *printed(each), most, stated(each))):
                false += 1
                print(f"False: {fields}\n{fault}\n{each}", file=sys.stderr)
        if not agree:
            print(f"Served otherwise: {fields}\n{answer}\n{reply}", file=sys.stderr)
        if size and answer.valid:
            both.append((sum(map(len, printed(answer))), size))
        elif size:
            alone += 1
            print(f"Greedy alone, with {size}: {fields}", file=sys.stderr)
    return (
        len(asked),
        f"{sum(answer.valid for answer in ours)} / {sum(map(bool, greedy))}",
        alone,
        " / ".join(f"{fmean(side):.2f}" for side in zip(*both, strict=True)),
        false,
        same,
        f"{here:,.0f} / {there:,.0f}",
    )


def serving(store):
    """A server of `store` that trusts the code of task_models.py."""
    (manifest,) = Path(store).glob("*/*/manifest.json")
    recipe = json.loads(manifest.read_text())["recipe"]
    return _server(
        [*_COUNTERFLOW, "serve", "--store", store, "--device", "cpu"],
        "/readyz",
        COUNTERFLOW_TRUSTED_FACTORIES=",".join(filter(None, map(recipe.get, ("factory", "transform")))),
        PYTHONPATH=os.pathsep.join([str(Path(__file__).parent), *sys.path]),
        OMP_NUM_THREADS="1",
    )


def measure(options, name, prefix):
    setup = getattr(task_setups, name)(options.data, options.store)
    judge, asked = Judge(setup), list(questions(setup, options.nodes, options.seed))
    names = {"ids": setup.ids.get(None, setup.ids), "classes": setup.classes, "feature_names": setup.features}
    model = NodeModel.from_pyg(setup.module, setup.data, transform=setup.transform, **names, **setup.declared)
    rows = []
    with TemporaryDirectory() as store:
        model.publish(store, "task", factory=setup.factory)
        with serving(store) as url:
            for method, most in (("sparse", setup.most_features), ("links", MOST_LINKS)):
                arguments = asked, method, most
                greedy = kept(
                    Path(f"{prefix}-greedy-{method}.json"), partial(greedy_sizes, judge, *arguments)
                )
                changes = "links" if method == "links" else "words" if setup.words else "features"
                figures = compare(judge, model, url, asked, greedy, method, most)
                rows.append([TASKS[name], f"Up to {most} {changes}", *figures])
    return rows


def rows(options):
    for name in options.tasks:
        prefix = options.store / f"{name}-{options.nodes}-{options.seed}"
        yield from kept(Path(f"{prefix}-rows.json"), partial(measure, options, name, prefix))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.store.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    print_table(HEADING, rows(options))


if __name__ == "__main__":
    main()
