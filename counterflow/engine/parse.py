"""Parsing: a query's names and values are checked against one model, and become a `Request`."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from counterflow.engine.constraints import ConstraintReader
from counterflow.engine.drafts import DraftReader
from counterflow.engine.held import Held
from counterflow.engine.link_limits import link_limits
from counterflow.engine.menu import Menu
from counterflow.engine.movable import editable, movable, movable_of, other_rows
from counterflow.engine.notices import Notices, at_node, without_promise
from counterflow.engine.readouts import check_rank, readout_of
from counterflow.engine.request import Request
from counterflow.engine.subjects import subjects_of
from counterflow.engine.verdict import Goal
from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import ContradictoryConstraintsError, InvalidRequestError, nearest, quote
from counterflow.fast.layout import RUNNER_UP
from counterflow.graphs.edit import ADD, Edit, LinkEdits, Subject
from counterflow.graphs.link_changes import link_edits
from counterflow.models.own.graphs import OwnGraphs
from counterflow.models.parts import BundleParts
from counterflow.models.survival import MOST_SURVIVAL
from counterflow.models.task import WITHIN
from counterflow.profile import NO_PROFILE
from counterflow.queries import (
    BOTH,
    ClassifyQuery,
    ConfinedQuery,
    CounterfactualQuery,
    Draft,
    LinkChange,
    Proposal,
    Values,
)

_SHARED_OPTIONS = (
    *("target_class", "classifier", "method", "w", "focus", "min_probability", "min_survival"),
    *("constraints", "costs", "on_topic", "label", "min_value", "max_value"),
    *("min_rank", "max_rank", "keep_shape", "deadline_ms"),
)
Options = Mapping[str, object] | str | None


class Parser:
    """Turns one model's queries into requests. Its errors name the field and the remedy."""

    def __init__(self, parts: BundleParts) -> None:
        self._parts, self._graph = parts, parts.graph
        self.vocabulary, self.menu, self.notices = Vocabulary(parts), Menu(parts), Notices(parts)
        self.drafts = DraftReader(parts, self.vocabulary)
        self.held, self.subjects = Held(parts), subjects_of(parts, self.vocabulary)
        self._of_nodes = parts.subject == "node"
        self._constraints = ConstraintReader(parts, self.vocabulary, self.held)
        self._has_topics = parts.guidance.topics is not None
        self._profile = parts.guidance.profile or NO_PROFILE
        self._task = task = parts.task
        self._plain_task = task.kind == "classes"
        self._readout = task.readout() if self._plain_task else None
        self._decision = Goal(readout=self._readout)
        self._target = WITHIN if task.kind == "value" else RUNNER_UP if task.desired is None else task.desired

    def parse(self, query: ClassifyQuery) -> Request:
        classifier, draft = self.classifier_of(query), query.draft
        warnings = self.notices.of_model[classifier]
        if self._of_nodes and query.node_id is not None:
            request = Request(classifier, Subject((self.vocabulary.node(query.node_id),)), warnings=warnings)
        else:
            subject, graph, heading = self.subjects.find(query)
            request = Request(classifier, subject, warnings=warnings, graph=graph, heading=heading)
        plain = self._plain_task and query.label is None
        request.goal = self._decision if plain else Goal(readout=readout_of(query, self._parts))
        if draft is not None:
            self._read_draft(request, draft, query)
        elif request.graph is not None:
            _refuse_own_features("features", query.features)
        elif query.features or query.text is not None or self.notices.doubtful[request.subject.node]:
            self._read_features(request, query.features or {}, query.text)
        if query.other_features:
            rows = self._other_rows("other_features", query.other_features, request)
            request.subject = request.subject.edited(Edit(rows))
        if query.link_changes:
            links = self._link_edits("link_changes", query.link_changes, request)
            request.subject = request.subject.edited(Edit(links=links))
        if query.reasons:
            self._check_reasons(query)
            request.reasons = True
        request.worded = query.wording
        if query.sentences:
            request.text = self._text(query, request)
            request.apart_from_text = [*(query.features or ()), *((draft and draft.features) or ())]
        if isinstance(query, CounterfactualQuery):
            self._read_options(request, query)
            request.examples, request.confined = query.examples, type(query) is ConfinedQuery
            if query.examples and not (self._of_nodes and self._task.kind != "value"):
                raise InvalidRequestError(
                    "'examples' are nodes that get a class, and this model gives nodes none."
                )
            if not self._of_nodes:
                check_rank(request, self._graph)
            if query.constraints is not None and request.bounds is not None and request.movable is None:
                self._constraints.check(self._graph.row_of(request.subject), query.constraints, request)
            if query.proposal is not None:
                self._read_proposal(request, query.proposal, query)
        return request

    def parse_shared(self, options: Mapping[str, object]) -> Request:
        """Parse the options that are to hold for many subjects. The request's own is a placeholder."""
        for name in options.keys() - _SHARED_OPTIONS:
            raise InvalidRequestError(
                f"{quote(name)} is not an option for many {self._parts.subject}s at once. "
                f"{nearest(name, _SHARED_OPTIONS)}"
            )
        query = CounterfactualQuery._of(None, {self.subjects.field: self.subjects.example(), **options})
        classifier, (subject, graph, heading) = self.classifier_of(query), self.subjects.find(query)
        warnings = self.notices.of_model[classifier]
        request = Request(classifier, subject, warnings=warnings, graph=graph, heading=heading, shared=query)
        self._read_options(request, query)
        return request

    def classifier_of(self, query: ClassifyQuery) -> str:
        """Find the classifier whose scores the reply gives."""
        both = query.classifier == BOTH and isinstance(query, CounterfactualQuery)
        return self.menu.classifier(None if both else query.classifier)

    def _link_edits(self, field: str, changes: Sequence[LinkChange], request: Request) -> LinkEdits:
        if changes and (cause := self._parts.classifiers[request.classifier].abilities.no_links):
            raise InvalidRequestError(f"'{field}': The model cannot follow link edits, since {cause}.")
        return link_edits(field, changes, request.subject, request.graph or self._graph)

    def _other_rows(self, field: str, given: Mapping[str, Values], request: Request) -> dict[int, np.ndarray]:
        graph = request.graph or self._graph
        rows = other_rows(field, given, request, graph, self.drafts)
        request.warnings = request.warnings + [
            at_node(name, each)
            for name, values in given.items()
            for each in self.notices.of_row(rows[editable(field, name, graph)], values, {})
        ]
        return rows

    def _read_features(self, request: Request, given: Mapping[str, float | str], text: str | None) -> None:
        row, texts = self._graph.row_of(request.subject), self._graph.texts
        if text is not None:
            request.unknown_words, wordless = self.drafts.revise(
                row, texts[request.subject.node] if texts else "", text
            )
            request.warnings = request.warnings + self.notices.of_draft(1, wordless)
        request.assumed = self.drafts.suppose(row, given, self._graph.blanks(request.subject.node)) or None
        if given or text is not None:
            request.subject = request.subject.edited(Edit({request.subject.node: row}))
        request.warnings = request.warnings + self.notices.of_row(row, given, request.assumed or {})

    def _text(self, query: ClassifyQuery, request: Request) -> str:
        """Find the text whose sentences are to be scored."""
        text = query.draft.text if query.draft else query.text
        if text is None and query.node_id is not None and self._graph.texts:
            text = self._graph.texts[request.subject.node]
        if text is None:
            raise InvalidRequestError(
                "'sentences': There is no text here. Give a node's or a draft's 'text'."
            )
        return text

    def _check_reasons(self, query: ClassifyQuery) -> None:
        if not self._of_nodes:
            raise InvalidRequestError(
                f"'reasons' are for a model of nodes, and this one scores {self._parts.subject}s."
            )
        if self._task.kind == "value":
            raise InvalidRequestError("'reasons' count against a class, and this model gives values.")
        if self._task.desired is None and not isinstance(query, CounterfactualQuery):
            raise InvalidRequestError(
                "'reasons' count against the desired class, and this model declares none. Declare it with "
                "'desired', or ask for a counterfactual, whose target then stands for it."
            )

    def _read_draft(self, request: Request, draft: Draft, query: ClassifyQuery) -> None:
        if cause := self._parts.classifiers[request.classifier].abilities.no_drafts:
            raise InvalidRequestError(f"'draft': The model cannot score a draft, since {cause}.")
        node, overrides = request.subject.node, query.features or {}
        row, assumed, request.unknown_words, wordless = self.drafts.read(draft, overrides)
        request.subject, request.assumed = Subject((node,), Edit({node: row}), draft=True), assumed
        links = self._draft_links(request, draft.links)
        request.subject = request.subject.edited(Edit(links=links))
        request.warnings = [
            *request.warnings,
            *self.notices.of_row(row, (draft.features or {}) | overrides, assumed),
            *self.notices.of_draft(len(links) + len(query.link_changes or ()), wordless),
        ]

    def _draft_links(self, request: Request, ids: Sequence[str]) -> LinkEdits:
        if ids and self._graph.directed:
            raise InvalidRequestError(
                "'draft.links': The graph is directed. Give each link in 'link_changes', and leave out the "
                'draft\'s own end, as in {"action": "add", "source": ID}.'
            )
        if self._parts.classifiers[request.classifier].trainable:
            return LinkEdits.of(request.subject.node, np.unique(self.vocabulary.nodes(ids)), ADD)
        for name in ids:
            if self._graph.find(name) is None:
                self.vocabulary.node(name)  # Raises the usual error.
        distinct = {self._graph.find(name): name for name in ids}.values()
        return self._link_edits(
            "draft.links", [LinkChange(target=name, action="add") for name in distinct], request
        )

    def _read_options(self, request: Request, query: CounterfactualQuery) -> None:
        """Read what the query asks, whichever subject it is about."""
        constraints, proposal, method, graph = (
            query.constraints,
            query.proposal,
            query.method,
            request.graph or self._graph,
        )
        request.freed = (constraints and constraints.mutable) or ()
        if (constraints and constraints.nodes) or not self._of_nodes:
            request.movable = movable_of(request, constraints, graph, self.held)
            if request.movable:
                listed = request.graph is None and bool(constraints and constraints.nodes)
                method = self.menu.for_moves(request.classifier, method, of_features=listed)
        if query.keep_shape is not None or request.graph:
            request.keep_shape = self._keeps_shape(query)
        if query.classifier == BOTH:
            request.also, (explainer, default_w) = self.menu.both(method)
            others = (notice for name in request.also for notice in self.notices.of_model[name])
            request.warnings = request.warnings + [each for each in others if each not in request.warnings]
        else:
            explainer, default_w = self.menu.method(request.classifier, method)
        request.explainer, request.focus, request.alternatives = explainer, query.focus, query.alternatives
        request.on_topic = self._has_topics if query.on_topic is None else query.on_topic
        if request.on_topic and not self._has_topics:
            raise InvalidRequestError(
                "'on_topic': This model holds no topics. Train it again: it gets them if its features "
                "are mostly named words, at least 128, of at least 128 nodes."
            )
        readout, target = self._readout, self._target
        ends = query.label, query.min_value, query.max_value, query.min_rank, query.max_rank
        if not self._plain_task or ends.count(None) < len(ends):
            readout = readout_of(query, self._parts)
            target = WITHIN if readout and readout.span else target
        if query.target_class is not None:
            target = self.vocabulary.class_index(query.target_class)
        least = self._profile.min_survival if query.min_survival is None else query.min_survival
        just_enough = least or request.also or query.sturdy_within
        w = default_w and (query.w or (None if proposal else 1.0 if just_enough else default_w))
        request.goal = Goal(
            target, w, query.min_probability or 0.0, proposal is None, 0.0, 0.0, True, readout
        )
        if query.sturdy_within:
            self._check_twins(request.classifier, "sturdy_within")
            request.sturdy_within = query.sturdy_within
        if least:
            self._check_twins(request.classifier, "min_survival")
            request.goal = request.goal._replace(
                min_survival=least, reachable=least <= MOST_SURVIVAL, only_changes=query.min_survival is None
            )
        if explainer.edits_links or (constraints and constraints.links):
            limits = link_limits(constraints, graph)  # A wrong id is a mistake for any method.
            if self._parts.subject == "pair":
                limits = limits._replace(keep=np.append(limits.keep, request.subject.nodes[1]))
            request.link_limits = limits if explainer.edits_links else None
        if constraints is not None or query.costs:
            request.bounds = self._constraints.bounds(constraints, query.costs or {})
        if proposal is None:
            request.held = self.held.of(request.assumed or (), request.freed)
        else:  # A rule may add to a proposal, but nothing that is protected.
            named = (self.vocabulary.feature(name)[0].name for name in proposal.features)
            request.held = self.held.of((), [*request.freed, *named])

    def _keeps_shape(self, query: CounterfactualQuery) -> bool:
        if not isinstance(model := self._parts.classifiers[self._parts.default_classifier], OwnGraphs):
            raise InvalidRequestError(f"'keep_shape' is for a model of whole graphs. {self.subjects.takes()}")
        return model.keep_shape if query.keep_shape is None else query.keep_shape

    def _check_twins(self, classifier: str, field: str) -> None:
        if classifier in self._parts.twins:
            return
        remedy = (
            "Add them with `counterflow models revise`, which keeps the weights."
            if self._parts.classifiers[classifier].trainable
            else "Give your own retrainings to `from_pyg` or `adopt` as 'twins', or use 'w'."
        )
        raise InvalidRequestError(
            f"'{field}': Survival is told from a model's twins, and this one has none. {remedy}"
        )

    def _read_proposal(self, request: Request, proposal: Proposal, query: CounterfactualQuery) -> None:
        if request.movable or proposal.other_features:
            self._read_proposed_moves(request, proposal, query)
            return
        row, values = self._graph.row_of(request.subject), proposal.features
        for name in self.vocabulary.assign(row.copy(), values):
            raise InvalidRequestError(f"'proposal': That value of {quote(name)} is a code for 'not known'.")
        values = {name: value for name, value in values.items() if not self._profile.of(name).formula}
        assumed = self.drafts.suppose(proposed := row.copy(), values, request.assumed or ())
        bounds = request.bounds or self._constraints.bounds(None, {})
        request.bounds, request.link_limits = self._constraints.forcing(bounds, row, proposed, values), None
        links = self._link_edits("proposal.link_changes", proposal.link_changes, request)
        request.proposed = Edit(links=links)
        if bounds.spending(len(links)).max_changes < 0:
            raise ContradictoryConstraintsError("The proposal changes more links than 'max_changes' allows.")
        doubts = [
            each for each in self.notices.of_row(proposed, values, assumed) if each.code == "out_of_range"
        ]
        warnings = request.warnings + [each for each in doubts if each not in request.warnings]
        request.warnings = list(map(without_promise, warnings))

    def _read_proposed_moves(self, request: Request, proposal: Proposal, query: CounterfactualQuery) -> None:
        """Read a proposal for a pair, a graph or several nodes. Each node's part obeys the constraints."""
        graph, subject, field = request.graph or self._graph, request.subject, "proposal.other_features"
        named = {editable(field, name, graph): values for name, values in proposal.other_features.items()}
        rows, edited = self._other_rows(field, proposal.other_features, request), graph.edited(subject.given)
        if request.graph:
            _refuse_own_features("proposal.features", proposal.features)
        elif proposal.features:
            named[subject.node], rows[subject.node] = proposal.features, edited.row(subject.node)
            self.drafts.suppose(rows[subject.node], proposal.features, request.assumed or ())
        bounds = request.bounds or self._constraints.bounds(None, {})
        for node, values in named.items():
            self._constraints.forcing(bounds, edited.row(node), rows[node], values)
        if query.constraints and query.constraints.nodes:
            for node in rows.keys() - set(
                request.movable.nodes.tolist() if request.movable else subject.nodes
            ):
                raise ContradictoryConstraintsError(
                    f"'proposal': 'constraints.nodes' leaves out {quote(graph.id_of(node))}."
                )
        links = self._link_edits("proposal.link_changes", proposal.link_changes, request)
        if request.heading and not request.graph and np.isin(links.ends, subject.nodes).all(1).any():
            raise ContradictoryConstraintsError("'proposal': An answer never edits the pair's own link.")
        request.freed = [*request.freed, *(name for values in named.values() for name in values)]
        request.movable = movable(request, np.array(sorted(rows), np.int64), graph, self.held)
        request.proposed, request.link_limits = Edit(rows, links), None


def _refuse_own_features(field: str, given: object) -> None:
    if given:
        raise InvalidRequestError(
            f"'{field}': A whole graph has none of its own. Give each node's in 'other_features'."
        )


def read_options(
    request: Options, to_class: str | int | None, deadline_ms: float | None = None
) -> dict[str, object]:
    """Return a query's fields, from a mapping or from JSON, with `to_class` as the target."""
    try:
        options = json.loads(request) if isinstance(request, str) else request or {}
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"The request is not JSON: {error}.") from error
    if not isinstance(options, Mapping):
        raise InvalidRequestError('The request must be an object, such as {"method": "nearest"}.')
    if "target_class" in options:
        raise InvalidRequestError("'target_class' is set by 'to_class'. Leave it out of the request.")
    if deadline_ms is not None and options.get("deadline_ms", deadline_ms) != deadline_ms:
        raise InvalidRequestError("'deadline_ms' is given twice. Leave it out of the request.")
    return {"deadline_ms": deadline_ms, **options, "target_class": to_class}
