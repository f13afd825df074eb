"""The base classes of all methods. A method's class declares what it needs and what it can do."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from torch import Tensor

from counterflow.methods.search.link_problem import LinkProblem, OutcomeT
from counterflow.methods.search.problem import Attempt, SearchProblem
from counterflow.models.base import Encoding
from counterflow.support.cost import Cost


class Explainer:
    """A method: it proposes edits for a batch of nodes, through any view that has what it needs.

    It returns only rows of the feasible set, and stops when the budget says so. It does not judge them: the
    engine scores the finished rows once more, and its verdict rests on that.

    Attributes:
        name: What a query calls it.
        label, description: What people are shown.
        cost: How long it takes, by which a server schedules it. `QUICK` is for a `QuickExplainer`.
        needs_inverse: It needs the bundle's flow. On another classifier, the flow only proposes.
        needs_gradient: It cannot use the finite differences that stand in for a missing gradient.
        edits_links: It is a `LinkExplainer`.
        edits_features: It may change features.
        takes_moves: It has a form for pairs, whole graphs and other nodes' features: `several.search_moves`.
        searches: It may change more than the constraints force.
        thorough: It misses nothing that `sparse` finds, so a miss is never the method's fault.
        variants: Further settings that `evaluate` reports, by their names.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    description: ClassVar[str]
    cost: ClassVar[Cost]
    needs_inverse: ClassVar[bool] = False
    needs_gradient: ClassVar[bool] = False
    edits_links: ClassVar[bool] = False
    edits_features: ClassVar[bool] = True
    takes_moves: ClassVar[bool] = False
    searches: ClassVar[bool] = True
    thorough: ClassVar[bool] = False
    variants: ClassVar[Mapping[str, Mapping[str, object]]] = {}

    def default_w(self, mostly_words: bool) -> float | None:
        """Return the `w` of a query that gives none, or None if the method always stops at the boundary."""
        return 1.0

    def burden(self, changes: int, effort: float) -> tuple[float, float]:
        """Return the key by which it prefers one answer to another: the less, the better."""
        return changes, effort

    def search(self, problem: SearchProblem) -> Attempt:
        """Propose a feature row for each node. The default changes only what the constraints force."""
        return Attempt(problem.feasible.start, problem.objective.margin - float("inf"))

    def influence(self, problem: SearchProblem, x: Tensor, end: Encoding | None) -> Tensor:
        """Estimate what each column's change adds to the target, (B, 1, D). `end` encodes `x`."""
        # The gradient half way is a second-order estimate of it.
        original = problem.feasible.original
        gradient, _ = problem.gradient((original + x) / 2)
        return gradient * (x - original)


class _Stay(Explainer):
    """The method that does not search, with which a given edit is scored. No query can name it."""

    name = label = description = "stay"
    cost = Cost.SHORT
    searches = False


STAY = _Stay()


class LinkExplainer(Explainer):
    """A method that edits links, for one node at a time.

    Attributes:
        feature_method: The method that it asks to change features too, if it does.
    """

    edits_links = takes_moves = True
    feature_method: ClassVar[Explainer | None] = None

    def search_links(self, problem: LinkProblem[OutcomeT]) -> OutcomeT:
        """Choose link edits, and return what `problem.finish` makes of them."""
        raise NotImplementedError


class HeadStart(NamedTuple):
    """What a quick pass hands on to a search: its attempt, and the direction that it followed, (B, 1, D)."""

    attempt: Attempt
    direction: Tensor


class QuickExplainer(Explainer):
    """A method that starts with a *quick pass*, a fixed number of model passes that is usually enough."""

    def quick(self, problem: SearchProblem) -> HeadStart:
        """Make the quick pass. Its shapes are fixed and it never waits, so a CUDA graph can capture it."""
        raise NotImplementedError

    def resume(self, problem: SearchProblem, start: HeadStart) -> Attempt:
        """Search on for the nodes whose goal the quick pass did not meet."""
        raise NotImplementedError

    def search(self, problem: SearchProblem) -> Attempt:
        return self.resume(problem, self.quick(problem))
