"""What every method is."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from counterflow.methods.search.link_problem import LinkProblem, OutcomeT
from counterflow.methods.search.problem import Attempt, SearchProblem
from counterflow.models.base import Encoding
from counterflow.support.cost import Cost


class Explainer(Protocol):
    """One method, for a batch of nodes, through any view that has what it needs. Subclass it for defaults.

    It returns only rows of the feasible set, and stops when the budget says so. It does not judge them:
    what is valid is decided afterwards, by a pass of its own.

    Attributes:
        name: What a query calls it.
        label, description: What people are shown.
        cost: Picks its lane. `QUICK` is for a `QuickExplainer`.
        needs_inverse: It needs the bundle's flow. On another classifier, the flow only proposes.
        needs_gradient: It cannot do with the slopes that stand in where a classifier has no gradient.
        edits_links: It is a `LinkExplainer`.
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
    changes_features: ClassVar[bool] = True
    thorough: ClassVar[bool] = False
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def default_w(self, mostly_words: bool) -> float | None:
        """`None` if the method takes no `w`, and stops at the boundary."""
        return 1.0

    def search(self, problem: SearchProblem) -> Attempt: ...

    def influence(self, problem: SearchProblem, x: Tensor, end: Encoding | None) -> Tensor:
        """What each column's change adds to the target, (B, 1, D). `end` is `x` as any flow encodes it."""
        # The gradient half way is a second-order estimate of it.
        original = problem.feasible.original
        gradient, _ = problem.gradient((original + x) / 2)
        return gradient * (x - original)


class LinkExplainer(Explainer, Protocol):
    """A method that edits links, for one node at a time. It has `search_links` in place of `search`."""

    edits_links: ClassVar[bool] = True
    changes_features: ClassVar[bool] = False

    def search_links(self, problem: LinkProblem[OutcomeT]) -> OutcomeT: ...


class HeadStart(NamedTuple):
    """What a quick pass hands on: its attempt, and the direction that it followed, (B, 1, D)."""

    attempt: Attempt
    direction: Tensor


@runtime_checkable
class QuickExplainer(Explainer, Protocol):
    """A method that mostly needs only a fixed number of passes."""

    def quick(self, problem: SearchProblem) -> HeadStart:
        """Its shapes are fixed and it never waits for the device, so that it can be captured."""

    def resume(self, problem: SearchProblem, start: HeadStart) -> Attempt:
        """Go on for the nodes whose goal the quick pass did not meet."""

    def search(self, problem: SearchProblem) -> Attempt:
        return self.resume(problem, self.quick(problem))
