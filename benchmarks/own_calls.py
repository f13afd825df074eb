"""The ways in which PyG's examples call a model: which of them does `from_pyg(module, data)` take?

Prints two Markdown tables: each model of call_models.py, and the shares. Where `from_pyg` stops and prints
lines to choose from, the one that is the user's call is pasted as it is. Every valid answer's changes are
made by hand, and put to the user's own call. The messages of all stops are written to standard error.
"""

import re
import sys
import warnings
from collections import Counter
from copy import deepcopy

import torch
from call_models import CASES, CLASSES, NODES
from rig import print_table
from torch_geometric import seed_everything
from torch_geometric.data import HeteroData
from trained import parser_for

from counterflow import NodeModel
from counterflow.errors import CounterflowError

AS_IT_IS, BY_LINE, BY_CALL = "Works", "Prints a line, which works", "Asks for `call`, which works"
REFUSED, UNCLEAR = "Stops, and says why", "Stops, with other advice"
FAILS, ACCEPTED = "Fails", "Wrongly accepted"
_WHY = re.compile("whole graph|pairs|of links")


def trained(case, data):
    module, y = case.module(), (data["paper"] if isinstance(data, HeteroData) else data).get("y")
    case.call(module, data)  # Lazy layers get their sizes.
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(30 if case.scores == "nodes" else 0):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(case.call(module, data), y).backward()
        optimiser.step()
    return module.eval()


def opened(case, module, data):
    """What comes of `from_pyg`, and the model, if any."""
    try:
        return AS_IT_IS if case.scores == "nodes" else ACCEPTED, NodeModel.from_pyg(module, data)
    except CounterflowError as error:
        print(f"{case.shape}: {error}", file=sys.stderr)
        lines = re.findall(r"^call=(lambda module, data: [^…\n]*)$", str(error), re.MULTILINE)
        if case.scores != "nodes":
            return REFUSED if _WHY.search(str(error)) else UNCLEAR, None
        if "call=" not in str(error):
            return FAILS, None
    if not lines:
        return BY_CALL, NodeModel.from_pyg(module, data, call=case.call)
    for call in (eval(line, {"torch": torch}) for line in lines):
        if torch.equal(call(module, data), case.call(module, data)):
            return BY_LINE, NodeModel.from_pyg(module, data, call=call)
    return FAILS, None


def row_of(node_id):
    return int(node_id.rpartition("/")[2])


def by_hand(data, answer):
    """A copy of `data` with the printed changes."""
    data, mixed = deepcopy(data), isinstance(data, HeteroData)
    for change in answer.changes:
        (data["paper"] if mixed else data).x[row_of(answer.node_id), int(change.feature[1:])] = change.after
    for edit in answer.link_changes:
        pair = torch.tensor([[row_of(edit.source)], [row_of(edit.target)]])
        edit_link(data[edit.type] if mixed else data, pair, edit)
        if mixed or not edit.directed:
            edit_link(data[f"rev_{edit.type}"] if mixed else data, pair.flip(0), edit)
    return data


def edit_link(links, pair, edit):
    keys = [key for key in ("edge_weight", "edge_attr", "edge_type") if key in links]
    if edit.action == "add":
        links.edge_index = torch.cat([links.edge_index, pair], 1)
        for key in keys:
            blank = torch.full_like(links[key][:1], int(edit.type) if key == "edge_type" else torch.nan)
            links[key] = torch.cat([links[key], blank])
    found = (links.edge_index == pair).all(0)
    if "edge_type" in links:
        found &= links.edge_type == int(edit.type)
    if found.sum() != 1:
        raise ValueError(f"{edit} cannot be done.")
    if edit.action == "remove":
        links.update({"edge_index": links.edge_index[:, ~found]} | {key: links[key][~found] for key in keys})
        return
    for name, value in (edit.attributes or {}).items():
        if name == "edge_weight":
            links.edge_weight[found] = value
        else:
            links.edge_attr[found, int(name.removeprefix("edge_attr"))] = value


@torch.no_grad()
def judged(case, module, graph, model, method, count):
    """The number of valid answers that are true, and of all valid ones. `None` if the method is refused."""
    predicted, true, valid = case.call(module, case.form(graph)).argmax(1), 0, 0
    for node in range(0, NODES, NODES // count)[:count]:
        target = (int(predicted[node]) + 1) % CLASSES
        try:
            answer = model.explain(node_id=node, target_class=target, method=method)
        except CounterflowError as error:
            print(f"{case.shape}, {method}: {error}", file=sys.stderr)
            return None
        if answer.valid:
            valid += 1
            true += int(case.call(module, case.form(by_hand(graph, answer)))[node].argmax()) == target
    return true, valid


def measure(case, count):
    seed_everything(0)
    graph = case.data()
    data = case.form(graph)
    module = trained(case, data)
    outcome, model = opened(case, module, data)
    if model is None or case.scores != "nodes":
        return outcome, []
    return outcome, [judged(case, module, graph, model, method, count) for method in ("sparse", "links")]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--nodes", type=int, default=10)
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    results = [(case, *measure(case, options.nodes)) for case in CASES]
    print_table(
        ["Call", "`forward`", "Scores", "`from_pyg(module, data)`", "True: `sparse`", "True: `links`"],
        (
            [case.row, case.shape, case.scores.capitalize(), outcome]
            + (["{} of {}".format(*each) if each else "Refused" for each in counts] or ["", ""])
            for case, outcome, counts in results
        ),
    )
    rows = []
    for label, of_nodes in (("Nodes", True), ("Links or graphs", False)):
        outcomes = Counter(outcome for case, outcome, _ in results if (case.scores == "nodes") == of_nodes)
        total = outcomes.total()
        rows += [(label, name, f"{n} of {total} ({n / total:.0%})") for name, n in outcomes.most_common()]
    print_table(["Scores", "`from_pyg(module, data)`", "Models"], rows)


if __name__ == "__main__":
    main()
