"""A stand-in model whose node ids tell it how to behave, and a way to hold it in mid-answer."""

import ctypes
import os
import threading
import time
from collections import defaultdict
from pathlib import Path

import torch

from counterflow.answers import Classification, Explanation, Prediction, Summary, Timing
from counterflow.descriptions import Importance, NodeModelCard, NodePage, NodeSummary
from counterflow.dynamic.answers import (
    DynamicClassification,
    DynamicModelCard,
    EdgeList,
    GraphPage,
    GraphSummary,
)
from counterflow.errors import UnknownClassError, UnknownNodeError
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Contents
from counterflow.support.cost import Cost
from counterflow.support.interruption import between_steps

PATIENCE = 30
PREDICTION = {"predicted_class": "a", "probabilities": {"a": 0.75, "b": 0.25}}
BAD_PROMOTIONS = {
    "dangling": lambda path: path.write_text("9\n"),
    "malformed": lambda path: path.write_bytes(b"\xff one"),
    "broken link": lambda path: path.symlink_to("nowhere"),
    "pipe": os.mkfifo,
}


def publish(store, name, kind="node", synthetic=True, **recipe):
    weights = {"weights": {"w": torch.ones(4)}}
    return store.publish(
        name,
        Contents(
            kind=kind,
            source="fake",
            synthetic=synthetic,
            seed=0,
            recipe=recipe,
            metrics={},
            tensors=weights,
            documents={},
        ),
    )


def wait_until(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.002)


def hang():
    """Behave as a call that never returns, and keeps the GIL."""
    ctypes.PyDLL(None).sleep(10 * PATIENCE)


class Gate:
    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def hold(self):
        self.reached.set()
        assert self.opened.wait(PATIENCE)


class Fakes:
    """Loads fake models, and records the batches that they are given."""

    def __init__(self):
        self.gates = defaultdict(Gate)
        self.batches = []
        self.loads = []

    def __call__(self, bundle, device):
        self.loads.append(str(bundle.ref))
        return (FakeModel if bundle.manifest.kind == "node" else FakeDynamicModel)(bundle, device, self)


def load_in_any_process(bundle, device, **_):
    return Fakes()(bundle, device)


class FakeLetterSearch:
    """Asks about each part of an id such as "a>b" in turn, and keeps the last answer."""

    def __init__(self, query):
        self._queries = (query.model_copy(update={"node_id": part}) for part in query.node_id.split(">"))
        self.take(None)

    def take(self, answer):
        self.answer, self.pending = answer, next(self._queries, None)


class FakeModel:
    def __init__(self, bundle, device, fakes):
        self.bundle, self.fakes = bundle, fakes
        self.ref = str(bundle.ref)
        self.weights = bundle.tensors("weights")["w"]
        self.shared_card = {
            "model": self.ref,
            "device": str(device),
            "classes": ["a", "b"],
            **bundle.ref._asdict(),
            **bundle.manifest.model_dump(include={"kind", "created", "source", "synthetic", "metrics"}),
        }

    def warm(self, *, wait):
        if gate := self.bundle.manifest.recipe.get("hold"):
            self.fakes.gates[gate].hold()
        if self.bundle.manifest.recipe.get("dies"):
            os._exit(1)
        if self.bundle.manifest.recipe.get("hangs"):
            time.sleep(10 * PATIENCE)
        if self.bundle.manifest.recipe.get("broken") or Path(self.bundle.path.parents[2], "broken").exists():
            raise ValueError("shapes do not match")

    def card(self):
        feature = {"name": "f", "kind": "binary", "word": False, "low": 0, "high": 1, "categories": None}
        graph = {"flow": "conditional", "nodes": 1, "edges": 0, "features": [feature], "immutable": []}
        return NodeModelCard(**self.shared_card, **graph, default_w=2, reads_text=False)

    def cost(self, query):
        if getattr(query, "alternatives", 0):
            return Cost.LONG
        if str(getattr(query, "node_id", "")).startswith("instant"):
            return Cost.INSTANT
        if getattr(query, "node_id", "") == "heavy":
            return Cost.HEAVY
        return {"sparse": Cost.SHORT, "wachter": Cost.LONG}.get(getattr(query, "method", None), Cost.QUICK)

    def nodes(self, q=None, limit=50, offset=0, **_):
        node = NodeSummary(node_id="private-id", title=q, label=None, predicted_class="a", degree=0)
        return NodePage(model=self.ref, total=1, nodes=[node][offset:][:limit])

    def importance(self, from_class, to_class, *, label, limit):
        self.fakes.batches.append([f"importance {from_class}"])
        if label:
            self.fakes.gates[label].hold()
        if from_class == "missing":
            raise UnknownClassError("No such class.")
        classes = {"from_class": from_class or "a", "to_class": to_class or "b"}
        return Importance(model=self.ref, sampled=0, found=0, features=[], **classes)

    def check_change(self, node_id, change, will_exist):
        return True, ClassifyQuery(node_id=node_id)

    def try_out(self, trial):
        if isinstance(outcome := self._one(trial, None), Exception):
            raise outcome

    def letter_search(self, query):
        return FakeLetterSearch(query)

    def letter_of(self, query, answer, template):
        if query.node_id == "slow letter":
            self.fakes.gates["letter"].hold()
        return f"<p>{answer.node_id} by {self.ref}"

    def start(self, queries):
        return self.answer(queries, [None] * len(queries))

    def answer(self, queries, deadlines):
        self.fakes.batches.append([query.node_id for query in queries])
        return [self._one(query, deadline) for query, deadline in zip(queries, deadlines, strict=True)]

    def _one(self, query, deadline):
        """Quick work has no deadline, and leaves a hard query pending."""
        order, _, argument = (query.node_id or "").partition(":")
        if order == "hold":
            self.fakes.gates[argument].hold()
        if order == "hold-until-removed":  # A gate that works across processes.
            Path(argument).touch()
            wait_until(lambda: not Path(argument).exists())
        if order == "crash" or (query.draft and query.draft.text):
            raise RuntimeError(f"cannot handle {query}")
        if order == "exit":
            raise SystemExit
        if order == "missing":
            return UnknownNodeError("No such node.")
        if order == "hang":
            hang()
        if order == "die":
            os._exit(1)
        while order == "steps":
            between_steps()
            time.sleep(0.002)
        if order.endswith("miss") and self.fakes.batches.count([query.node_id]) == 1:
            return query
        if order.endswith("hard") and deadline is None:
            return query
        reply = {
            "model": self.ref,
            "node_id": query.node_id,
            "classifier": "flow",
            "timing": Timing(),
        }
        if not isinstance(query, CounterfactualQuery):
            return Classification(**reply, **PREDICTION)
        seconds_left = deadline and deadline - time.monotonic()
        return Explanation(
            **reply,
            method=query.method or "ecinn",
            w=None,
            target_class="b",
            valid=False,
            status="not_found",
            detail=f"{os.getpid()} {threading.current_thread().name} {seconds_left}",
            w_achieved=None,
            original=Prediction(**PREDICTION),
            counterfactual=Prediction(**PREDICTION),
            changes=[],
            summary=Summary(changed=0, l1=self.weights.sum(), l2=0, plausibility=0),
            alternatives=[],
        )


class FakeDynamicModel(FakeModel):
    def card(self):
        return DynamicModelCard(
            **self.shared_card, mode="improved", oracle="cycle", can_verify=True, snapshots=[]
        )

    def graphs(self, *_, **__):
        sizes = {"nodes": 1, "edges": 0}
        graph = GraphSummary(
            graph_id="0/g", snapshot="0", label=None, predicted_class="a", probability=1, **sizes
        )
        return GraphPage(model=self.ref, total=1, graphs=[graph])

    def answer(self, queries, deadlines):
        reply = {"model": self.ref, "node_names": None, "graph": EdgeList(n=1, edges=[]), **PREDICTION}
        return [DynamicClassification(graph_id=query.graph_id, timing=Timing(), **reply) for query in queries]
