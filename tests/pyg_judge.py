"""A judge for users' own models that shares no code with Counterflow.

It reads a request and a reply as JSON, makes the printed changes link by link on a copy of the user's data,
and runs the user's own call on all of it.
"""

import torch
from torch_geometric.data import HeteroData


def edited(data, request, answer=None, *, node_type=None, mirrors=None):
    """Make a request's what-ifs and then an answer's changes. `mirrors` gives each two-way type's reverse."""
    data = data.clone()
    scored, own = data[node_type] if node_type else data, request.get("pair", [request.get("node_id")])[0]
    for node, values in {own: request.get("features") or {}, **request.get("other_features", {})}.items():
        for name, value in values.items():
            scored.x[number(node), int(name[1:])] = value
    for change in answer["changes"] if answer else ():
        row = scored.x[number(change["node_id"] or own)]
        if isinstance(change["after"], str):  # One-hot columns, by their names.
            assert row[int(change["before"][1:])] == 1
            row[int(change["before"][1:])], row[int(change["after"][1:])] = 0, 1
        else:
            row[int(change["feature"][1:])] = change["after"]
    for edit in (request.get("link_changes") or []) + (answer["link_changes"] if answer else []):
        ends, kind = (number(edit["source"]), number(edit["target"])), edit.get("type")
        if isinstance(data, HeteroData):
            types = tuple(edit[end].split("/")[0] for end in ("source", "target"))
            (kind,) = (t for t in data.edge_types if t[::2] == types and kind in (t[1], "__".join(t)))
        change_link(data, kind, ends, edit)
        if kind in mirrors:
            change_link(data, mirrors[kind], ends[::-1], edit)
    return data


def number(node_id):
    return int(str(node_id).rpartition("/")[2])


def change_link(data, kind, ends, edit):
    store = data[kind] if isinstance(kind, tuple) else data
    keys = [key for key in ("edge_weight", "edge_attr", "edge_type") if key in store]
    same = (torch.tensor(ends) == store.edge_index.T).all(1)
    if "edge_type" in keys:
        same &= store.edge_type == int(kind)
    assert bool(same.any()) == (edit["action"] != "add"), f"{edit} cannot be made"
    if edit["action"] == "add":
        store.edge_index = torch.cat([store.edge_index, torch.tensor([ends]).T], 1)
        for key in keys:  # An attribute that is not printed stays NaN, and spoils the output.
            blank = int(kind) if key == "edge_type" else torch.nan
            store[key] = torch.cat([store[key], store[key].new_full((1, *store[key].shape[1:]), blank)])
        same = torch.arange(len(same) + 1) == len(same)
    if edit["action"] == "remove":
        store.edge_index = store.edge_index[:, ~same]
        for key in keys:
            store[key] = store[key][~same]
        return
    for name, value in (edit.get("attributes") or {}).items():
        if name == "edge_weight":
            store.edge_weight[same] = value
        else:
            store.edge_attr[same, int(name.removeprefix("edge_attr"))] = value


def prediction(output, task="classes", label=None, threshold=None, desired=None):
    """Write one node's raw output as a reply would."""
    output = output.double().reshape(-1)
    if task == "value":
        return {"value": output[int(label or 0)].item()}
    if task == "labels":
        chances = {"off": 1 - output[int(label)].sigmoid().item(), "on": output[int(label)].sigmoid().item()}
        desired = "on"
    else:
        chances = {str(name): chance for name, chance in enumerate(output.softmax(0).tolist())}
    if threshold is None:
        return {"predicted_class": max(chances, key=chances.get), "probabilities": chances}
    others = [name for name in chances if name != desired]
    decided = desired if chances[desired] >= threshold else max(others, key=chances.get)
    return {"predicted_class": decided, "probabilities": chances}
