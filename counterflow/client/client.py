"""A method for each route."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from counterflow.analyses.group_tables import GroupSource, read_groups
from counterflow.answers import Classification, Explanation
from counterflow.audits import Audit
from counterflow.client.transport import ServiceError, connect, decode, encode, exchange
from counterflow.descriptions import Importance, ModelCard, NodeDetail, NodePage, Ranking, WholeGraphPage
from counterflow.dynamic.answers import DynamicClassification, DynamicExplanation, EdgeList, GraphPage
from counterflow.dynamic.queries import InlineGraph
from counterflow.errors import InvalidRequestError
from counterflow.queries import (
    MAX_BATCH_LENGTH,
    ClassifyQuery,
    Constraints,
    CounterfactualQuery,
    Draft,
    LinkChange,
    Proposal,
    as_inline,
)
from counterflow.replies import Card, Models, Problem, Receipt

if TYPE_CHECKING:
    from torch_geometric.data import Data

T = TypeVar("T")
P = ParamSpec("P")
Fields = Mapping[str, Any]


class _Answered(BaseModel, Generic[T]):
    result: T


class _Failed(BaseModel):
    error: Problem


class _Batch(BaseModel, Generic[T]):
    results: list[_Answered[T] | _Failed]


def _as_letter(ask: Callable[Concatenate["Client", P], object]) -> Callable[Concatenate["Client", P], str]:
    """Make the method `letter`, with the typed arguments of the method `ask`."""

    def letter(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> str:
        """The answer that `counterfactual` gives for the same arguments, as a printable HTML page."""
        fields = self._given(signature.bind(self, *args, **kwargs).arguments)
        return exchange(self._http, "POST", "/letter", content=encode(fields)).text

    signature = vars(letter)["__signature__"] = inspect.signature(ask).replace(return_annotation=str)
    return letter


class Client:
    """Asks one server. Threads may share it.

    Arguments have the names of the HTTP fields, and one left as `None` takes the server's default.
    The server alone judges them, so every refusal is a `ServiceError`.

    Args:
        url: The server's address, with its path if a proxy gives it one.
        model: NAME or NAME@VERSION, for the calls that name none.
        api_key: A key or an author's token. Default: the variable COUNTERFLOW_API_KEY.
        timeout: Seconds to wait for a reply. The default outlasts the longest deadline.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float | None = 75,
    ) -> None:
        self._model = model
        self._http = connect(url, api_key, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. A `with` block does this at its end."""
        self._http.close()

    def classify(
        self,
        node_id: str | int | None = None,
        *,
        draft: Draft | Fields | None = None,
        pair: Sequence[str | int] | None = None,
        graph_id: str | int | None = None,
        graph: "Data | Fields | None" = None,
        text: str | None = None,
        features: Fields | None = None,
        other_features: Mapping[Any, Fields] | None = None,
        link_changes: Sequence[LinkChange | Fields] | None = None,
        label: str | int | None = None,
        classifier: str | None = None,
        reasons: bool | None = None,
        sentences: bool | None = None,
        wording: bool | None = None,
        model: str | None = None,
    ) -> Classification:
        """The class of a node, a draft, a pair or a graph, with any other features and `link_changes`."""
        return self._post("/classify", Classification, self._given(locals()))

    def counterfactual(
        self,
        node_id: str | int | None = None,
        target_class: str | int | None = None,
        *,
        draft: Draft | Fields | None = None,
        pair: Sequence[str | int] | None = None,
        graph_id: str | int | None = None,
        graph: "Data | Fields | None" = None,
        text: str | None = None,
        features: Fields | None = None,
        other_features: Mapping[Any, Fields] | None = None,
        link_changes: Sequence[LinkChange | Fields] | None = None,
        label: str | int | None = None,
        min_value: float | None = None,
        max_value: float | None = None,
        min_rank: int | None = None,
        max_rank: int | None = None,
        classifier: str | None = None,
        method: str | None = None,
        w: float | None = None,
        focus: bool | None = None,
        min_probability: float | None = None,
        min_survival: float | None = None,
        sturdy_within: int | None = None,
        constraints: Constraints | Fields | None = None,
        keep_shape: bool | None = None,
        costs: Mapping[str, float] | None = None,
        on_topic: bool | None = None,
        alternatives: int | None = None,
        examples: int | None = None,
        proposal: Proposal | Fields | None = None,
        reasons: bool | None = None,
        sentences: bool | None = None,
        wording: bool | None = None,
        deadline_ms: float | None = None,
        model: str | None = None,
    ) -> Explanation:
        """The changes that take a subject to its goal. Finding none is no error: see `valid`."""
        return self._post("/counterfactual", Explanation, self._given(locals()))

    letter = _as_letter(counterfactual)
    """The answer that `counterfactual` gives for the same arguments, as a printable HTML page."""

    def classify_batch(
        self, queries: Iterable[ClassifyQuery | Fields]
    ) -> list[Classification | ServiceError]:
        """Each query's answer or error, in order. Any number may be given."""
        return self._post_all("/classify/batch", _Batch[Classification], queries)

    def counterfactual_batch(
        self, queries: Iterable[CounterfactualQuery | Fields]
    ) -> list[Explanation | ServiceError]:
        """Each query's answer or error, in order. Any number may be given."""
        return self._post_all("/counterfactual/batch", _Batch[Explanation], queries)

    def nodes(
        self,
        q: str | None = None,
        *,
        predicted_class: str | None = None,
        label: str | None = None,
        classifier: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
        sources: bool | None = None,
        model: str | None = None,
    ) -> NodePage:
        """A page of the nodes whose id or title holds the words of `q`, with their class by `classifier`."""
        return self._get("/nodes", NodePage, self._given(locals()))

    def node(
        self,
        node_id: str | int,
        *,
        classifier: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
        model: str | None = None,
    ) -> NodeDetail:
        """One node's text and features, and a page of its neighbours."""
        return self._get("/node", NodeDetail, self._given(locals()))

    def put_node(
        self,
        node_id: str | int,
        *,
        text: str | None = None,
        title: str | None = None,
        features: Fields | None = None,
        links: Sequence[str | int] | None = None,
        label: str | int | None = None,
        wait: bool = False,
        model: str | None = None,
    ) -> Receipt:
        """Add a node, or change a stored one. With `wait`, return only once the server answers with it."""
        fields = self._given(locals())
        options = {"params": {"wait": fields.pop("wait")}, "content": encode(fields)}
        return decode(exchange(self._http, "PUT", "/node", **options), Receipt)

    def delete_node(self, node_id: str | int, *, wait: bool = False, model: str | None = None) -> Receipt:
        """Remove a node from every version of the model. `wait` is as for `put_node`."""
        return decode(exchange(self._http, "DELETE", "/node", params=self._given(locals())), Receipt)

    def graphs(
        self,
        q: str | None = None,
        *,
        predicted_class: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
        model: str | None = None,
    ) -> WholeGraphPage:
        """A page of the stored graphs of a model of whole graphs."""
        return self._get("/graphs", WholeGraphPage, self._given(locals()))

    def ranking(
        self,
        source: str | int,
        *,
        q: str | None = None,
        label: str | int | None = None,
        limit: int | None = None,
        offset: int | None = None,
        model: str | None = None,
    ) -> Ranking:
        """A page of the targets that a model of pairs ranks for `source`, the best first."""
        return self._get("/ranking", Ranking, self._given(locals()))

    def importance(
        self,
        from_class: str | None = None,
        to_class: str | None = None,
        *,
        label: str | int | None = None,
        limit: int | None = None,
        model: str | None = None,
    ) -> Importance:
        """The features that counterfactuals from one class to the other change most often."""
        return _when_done(partial(self._get, "/importance", Importance, self._given(locals())))

    def audit(
        self,
        by: str | Sequence[str],
        to_class: str | int | None = None,
        *,
        bands: Sequence[float] | None = None,
        groups: GroupSource | None = None,
        request: Fields | None = None,
        max_nodes: int | None = None,
        model: str | None = None,
    ) -> Audit:
        """The groups that `by` makes, compared. A file of `groups` is read here, and sent as data."""
        fields = self._given(locals())
        if groups is not None:
            table = read_groups(groups)
            named = by if isinstance(by, str) else ",".join(by)
            # With no such column, the server needs only the names to say so.
            fields["groups"] = {name: cells if name in named else {} for name, cells in table.items()}
        return _when_done(partial(self._post, "/audit", Audit, fields))

    def dynamic_classify(
        self,
        graph_id: str | int | None = None,
        *,
        graph: InlineGraph | EdgeList | Fields | None = None,
        deadline_ms: float | None = None,
        model: str | None = None,
    ) -> DynamicClassification:
        """The class of a stored graph, or of one given here."""
        return self._post("/dynamic/classify", DynamicClassification, self._given(locals()))

    def dynamic_counterfactual(
        self,
        graph_id: str | int | None = None,
        *,
        graph: InlineGraph | EdgeList | Fields | None = None,
        k: int | None = None,
        pulling_factor: float | None = None,
        verify: bool | None = None,
        deadline_ms: float | None = None,
        model: str | None = None,
    ) -> DynamicExplanation:
        """The edge edits that give a whole graph the other class. By default the oracle verifies them."""
        return self._post("/dynamic/counterfactual", DynamicExplanation, self._given(locals()))

    def dynamic_graphs(
        self,
        q: str | None = None,
        *,
        snapshot: str | None = None,
        predicted_class: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
        model: str | None = None,
    ) -> GraphPage:
        """A page of a dynamic model's stored graphs."""
        return self._get("/dynamic/graphs", GraphPage, self._given(locals()))

    def models(self, *, brief: bool = False) -> Models:
        """The models being served. `brief` cards hold only what every kind of model says, and no features."""
        return self._get("/models", Models, {"brief": True} if brief else {})

    def model(self, ref: str, *, brief: bool = False) -> Card:
        """The card of NAME or NAME@VERSION."""
        path = f"/models/{quote(ref, safe='@', errors='replace')}"
        return self._get(path, Card | ModelCard, {"brief": True} if brief else {})

    def healthy(self) -> bool:
        """Whether the server's process answers."""
        return self._passes("/healthz")

    def ready(self) -> bool:
        """Whether the server answers, with its models loaded and warm."""
        return self._passes("/readyz")

    def metrics(self) -> str:
        """The metrics, in Prometheus's text format."""
        return exchange(self._http, "GET", "/metrics").text

    def _given(self, arguments: Fields) -> dict[str, Any]:
        """Make a request's fields from a query, or from the `locals()` of a method that has just begun."""
        given = {name: value for name, value in arguments.items() if value is not None and value is not self}
        given |= {"graph": as_inline(given["graph"])} if "graph" in given else {}
        return given if self._model is None else {"model": self._model} | given

    def _passes(self, probe: str) -> bool:
        try:
            return self._http.get(probe).is_success
        except httpx.RequestError:
            return False

    def _get(self, path: str, reply: type[T] | Any, fields: Fields) -> T:
        return decode(exchange(self._http, "GET", path, params=fields), reply)

    def _post(self, path: str, reply: type[T], fields: Fields) -> T:
        return decode(exchange(self._http, "POST", path, content=encode(fields)), reply)

    def _post_all(
        self, path: str, reply: type[_Batch[T]], queries: Iterable[BaseModel | Fields]
    ) -> list[T | ServiceError]:
        items = [self._given(_fields(query)) for query in queries]
        parts = (items[start : start + MAX_BATCH_LENGTH] for start in range(0, len(items), MAX_BATCH_LENGTH))
        return [outcome for part in parts for outcome in self._post_part(path, reply, part)]

    def _post_part(
        self, path: str, reply: type[_Batch[T]], items: list[dict[str, Any]]
    ) -> list[T | ServiceError]:
        """A part that is too large is halved. One that is turned away does not cost the others' answers."""
        try:
            results = self._post(path, reply, {"requests": items}).results
        except ServiceError as error:
            if error.status == 413 and (half := len(items) // 2):
                return self._post_part(path, reply, items[:half]) + self._post_part(path, reply, items[half:])
            if error.status in (413, 503):
                return [error] * len(items)
            raise
        return [
            ServiceError(entry.error) if isinstance(entry, _Failed) else entry.result for entry in results
        ]


def _fields(query: BaseModel | Fields) -> dict[str, Any]:
    if not isinstance(query, BaseModel | Mapping):
        raise InvalidRequestError(
            f"A batch is a list of queries, such as [{{'node_id': '7'}}], but this one holds a "
            f"{type(query).__name__}."
        )
    return query.model_dump(exclude_unset=True) if isinstance(query, BaseModel) else dict(query)


def _when_done(ask: Callable[[], T]) -> T:
    """Ask for an analysis until the server has finished it. Each request waits there up to its deadline."""
    while True:
        try:
            return ask()
        except ServiceError as error:
            if error.code != "in_progress":
                raise
