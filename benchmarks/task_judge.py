"""The judge and the greedy baseline of own_tasks.py. They share no code with Counterflow.

An answer here is a dict of new feature values and a list of `Link`s. Nodes go by the ids that answers print.
"""

import math
from collections import defaultdict
from copy import copy
from typing import NamedTuple

import torch

TRIED_VALUES = 21
"""How many values, evenly spread over its range, the greedy search tries for a number."""


class Link(NamedTuple):
    action: str
    source: str
    target: str
    type: str | None = None
    rating: float | None = None


class Question(NamedTuple):
    """The goal is the `target` class, or else a value from `low` to `high`."""

    node: str
    candidates: list[str]
    target: str | None = None
    low: float | None = None
    high: float | None = None


class Plain:
    """A set-up's graph, or a part of it, to edit by hand and to put to the user's own call."""

    def __init__(self, setup, data=None, ids=None):
        self.setup, self.data, self.ids = setup, data or setup.data, ids or setup.ids
        self.places = {
            full_id(kind, name): (kind, row) for kind, own in self.ids.items() for row, name in enumerate(own)
        }
        self.link_types = {None: None} if None in self.ids else {key[1]: key for key in self.data.edge_types}

    def row(self, node):
        return self.setup.scored(self.data).x[self.places[node][1]]

    def edited(self, node, row=None, links=()):
        data = copy(self.data)
        if row is not None:
            nodes = self.setup.scored(data)
            nodes.x = nodes.x.clone()
            nodes.x[self.places[node][1]] = row / row.sum().clamp(min=1e-12) if self.setup.normalised else row
        for link in links:
            pair = torch.tensor([[self.places[link.source][1]], [self.places[link.target][1]]])
            _edit(self._links(data, link.type), pair, link)
            if not self.setup.directed:
                _edit(self._links(data, link.type and f"rev_{link.type}"), pair.flip(0), link)
        return data

    def output(self, node, row=None, links=()):
        return self.setup.output(self.edited(node, row, links))[self.places[node][1]]

    def slack(self, question, output):
        """Positive where the goal is met."""
        if question.target is None:
            low, high = question.low, question.high
            return min(math.inf if low is None else output - low, math.inf if high is None else high - output)
        target = self.setup.classes.index(question.target)
        if threshold := self.setup.declared.get("threshold"):
            return (output - math.log(threshold / (1 - threshold))) * (1 if target else -1)
        return output[target] - output[torch.arange(len(output)) != target].max()

    def figure(self, question, output):
        """What an answer states: the value, or the target's probability."""
        if question.target is None:
            return float(output)
        logits = output if output.dim() else torch.stack([0 * output, output])
        return float(logits.softmax(0)[self.setup.classes.index(question.target)])

    def all_links(self):
        """Yield each stored link as its removal, but for the mirrors of other types."""
        for name, key in self.link_types.items():
            if key is None or not name.startswith("rev_"):
                source, target = (None, None) if key is None else key[::2]
                for one, other in self._links(self.data, name).edge_index.T.tolist():
                    ends = full_id(source, self.ids[source][one]), full_id(target, self.ids[target][other])
                    yield Link("remove", *ends, name)

    def _links(self, data, name):
        return data if name is None else data[self.link_types[name]]


def full_id(kind, name):
    return name if kind is None else f"{kind}/{name}"


def _edit(links, pair, link):
    found, rated = (links.edge_index == pair).all(0), "edge_attr" in links
    if int(found.sum()) != (link.action != "add"):
        raise ValueError(f"{link} cannot be done.")
    if link.action == "set":
        links.edge_attr = links.edge_attr.masked_fill(found[:, None], link.rating)
    elif link.action == "remove":
        links.edge_index = links.edge_index[:, ~found]
        if rated:
            links.edge_attr = links.edge_attr[~found]
    else:
        links.edge_index = torch.cat([links.edge_index, pair], 1)
        if rated:
            links.edge_attr = torch.cat([links.edge_attr, torch.tensor([[link.rating]])])


class Judge:
    """Checks answers on the whole graph, and finds its own on the part that a node can feel."""

    def __init__(self, setup):
        self.setup, self.whole = setup, Plain(setup)
        self.links, self.columns = defaultdict(list), {name: j for j, name in enumerate(setup.features)}
        self.x = setup.scored(setup.data).x
        self.usual = self.x.where(self.x > 0, torch.nan).nanmedian(0).values.nan_to_num(1)
        for link in self.whole.all_links():
            self.links[link.source].append(link)
            self.links[link.target].append(link)

    def bounds(self, node):
        """Each column's range. A word may be dropped, or added at its median count or at the row's weight."""
        row = self.whole.row(node)
        if not self.setup.words:
            return self.x.aminmax(dim=0)
        return torch.zeros_like(row), row.where(row > 0, row.max() if self.setup.normalised else self.usual)

    def allowed_links(self, question):
        """Removals of the node's links, and links to the candidates.

        On a directed graph both go either way. A rating may be set to the least, the median or the greatest,
        and a new link has the median.
        """
        node, directed = question.node, self.setup.directed
        own = [link for link in self.links[node] if directed or link.source == node]
        ratings = self.setup.data.edge_attr if directed else None
        usual = float(ratings.median()) if directed else None
        values = (float(ratings.min()), usual, float(ratings.max())) if directed else ()
        types = {key and key[2]: name for name, key in self.whole.link_types.items()}
        additions = [
            Link("add", *ends, types[self.whole.places[other][0]], usual)
            for other in question.candidates
            for ends in [(node, other), (other, node)][: 1 + directed]
            if other != node and ends not in {link[1:3] for link in own}
        ]
        sets = [link._replace(action="set", rating=value) for link in own for value in values]
        return own + sets + additions

    @torch.no_grad()
    def fault(self, question, values, links, most, stated=None):
        """Say what is wrong with an answer, if anything."""
        row, (low, high) = self.whole.row(question.node).clone(), self.bounds(question.node)
        for name, value in values.items():
            row[self.columns[name]] = value
        if len(values) + len(links) > most or not set(links) <= set(self.allowed_links(question)):
            return "It breaks the limits."
        if ((row < low) | (row > high * (1 + 1e-6))).any():
            return "A value is out of range."
        output = self.whole.output(question.node, row if values else None, links)
        if self.whole.slack(question, output) < 0:
            return f"The model gives {output}."
        figure = self.whole.figure(question, output)
        return None if stated is None or abs(figure - stated) < 1e-3 else f"It states {stated}, not {figure}."

    def around(self, node, candidates=()):
        if self.setup.hops is None:
            return self.whole
        near = {node}
        for hop in range(self.setup.hops):
            near |= {end for each in near for link in self.links[each] for end in link[1:3]}
            near |= set(candidates if hop == 0 else ())
        places = sorted(self.whole.places[each] for each in near)
        rows = {kind: [row for own, row in places if own == kind] for kind in self.setup.ids}
        kept = {kind: torch.tensor(own, dtype=torch.int64) for kind, own in rows.items()}
        ids = {kind: [self.setup.ids[kind][row] for row in own] for kind, own in rows.items()}
        return Plain(self.setup, self.setup.data.subgraph(kept.get(None, kept)), ids)

    @torch.no_grad()
    def greedy_links(self, question, most):
        """Try every allowed edit, keep the best, and repeat. Returns the answer, or `None`."""
        piece, free = self.around(question.node, question.candidates), self.allowed_links(question)
        chosen = []
        while free and len(chosen) < most:
            outputs = (piece.output(question.node, links=[*chosen, link]) for link in free)
            slack, best = torch.stack([piece.slack(question, output) for output in outputs]).max(0)
            chosen.append(free[best])
            if slack > 0:
                return {}, chosen
            free = [link for link in free if link[1:4] != chosen[-1][1:4]]
        return None

    def greedy_features(self, question, most):
        """Change one more feature in each step. Returns the answer, or `None`."""
        piece, (low, high) = self.around(question.node), self.bounds(question.node)
        row, values = piece.row(question.node).clone(), {}
        free, step = torch.ones_like(row, dtype=torch.bool), _by_gradient if self.setup.words else _by_trying
        for _ in range(most):
            column, value = step(piece, question, row, free, low, high)
            row[column], free[column], values[self.setup.features[column]] = value, False, float(value)
            with torch.no_grad():
                if piece.slack(question, piece.output(question.node, row)) > 0:
                    return values, []
        return None


def _by_gradient(piece, question, row, free, low, high):
    """The word, and the end of its range, that the gradient favours."""
    tried = row.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(piece.slack(question, piece.output(question.node, tried)), tried)
    ends = high.where(gradient > 0, low)
    column = int((gradient * (ends - row)).masked_fill(~free | (ends == row), -math.inf).argmax())
    return column, ends[column]


@torch.no_grad()
def _by_trying(piece, question, row, free, low, high):
    """The best of all tried values of all free columns."""

    def slack(move):
        tried = row.clone()
        tried[move[0]] = move[1]
        return piece.slack(question, piece.output(question.node, tried))

    columns = free.nonzero().ravel().tolist()
    return max(((j, v) for j in columns for v in torch.linspace(low[j], high[j], TRIED_VALUES)), key=slack)
