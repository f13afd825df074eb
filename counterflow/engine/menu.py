"""The classifiers and methods that one model offers. A query's names are checked here."""

from typing import NamedTuple

from counterflow.descriptions import ClassifierCard, MethodCard
from counterflow.errors import InvalidRequestError, nearest, quote
from counterflow.features import mostly_words
from counterflow.methods.base import Explainer
from counterflow.methods.registry import EXPLAINERS, explainers_for, lacking
from counterflow.models.flow import Flow
from counterflow.models.gcn import Gcn
from counterflow.models.parts import BundleParts
from counterflow.models.survival import MOST_SURVIVAL
from counterflow.queries import BOTH


class Offer(NamedTuple):
    """A method on one classifier, with its default `w` there."""

    explainer: Explainer
    default_w: float | None


class Menu:
    """What a query may name as its classifier and method.

    Attributes:
        offers: By classifier and method. A method of `None` is the default.
    """

    def __init__(self, parts: BundleParts) -> None:
        self._classifiers, self._default = parts.served, parts.default_classifier
        self._stand_ins = parts.classifiers.keys() - parts.served.keys()
        self._caveats, self._twins, self._has_flow = parts.caveats, parts.twins, parts.has_flow
        self._methods = {
            name: explainers_for(model, has_flow=parts.has_flow) for name, model in parts.served.items()
        }
        words = mostly_words(parts.graph.features)
        self.default_w = {name: explainer.default_w(words) for name, explainer in EXPLAINERS.items()}
        self.offers: dict[tuple[str, str | None], Offer] = {}
        for classifier, methods in self._methods.items():
            for name, explainer in methods.items():
                self.offers[classifier, name] = offer = Offer(explainer, self.default_w[name])
                self.offers.setdefault((classifier, None), offer)

    def both(self, method: str | None) -> tuple[tuple[str, ...], Offer]:
        """Return the classifier that `BOTH` adds to the default one, and a method that suits the two."""
        if not {Flow.name, Gcn.name} <= self._classifiers.keys():
            raise InvalidRequestError(
                f"'classifier': {quote(BOTH)} means the flow and the GCN, and this model has only "
                f"{' and '.join(map(quote, self._classifiers))}."
            )
        return (Gcn.name,), self.method(Gcn.name, method)

    def for_moves(self, classifier: str, name: str | None, *, of_features: bool) -> str | None:
        """Check that a method can search over moves. None picks one, `of_features` alone if asked."""
        fitting = [each.name for each in self._methods[classifier].values() if each.takes_moves]
        if name in self._methods[classifier] and name not in fitting:
            raise InvalidRequestError(
                f"Method {quote(name)} changes only a node's own features. With 'constraints.nodes', use "
                f"{' or '.join(map(quote, fitting))}."
            )
        wanted = [each for each in fitting if of_features and not self._methods[classifier][each].edits_links]
        return name or next(iter(wanted or fitting), None)

    def classifier(self, name: str | None) -> str:
        """Check the name of a classifier. None means the model's default."""
        if name is None:
            return self._default
        if name in self._classifiers:
            return name
        if name == BOTH:
            raise InvalidRequestError(
                f"'classifier': {quote(BOTH)} is only for counterfactuals. Here, name "
                f"{' or '.join(map(quote, self._classifiers))}."
            )
        if name in self._stand_ins:
            raise InvalidRequestError(
                f"'classifier': Here {quote(name)} only stands in for {quote(self._default)}. "
                f"Ask for {quote(self._default)}, or leave 'classifier' out."
            )
        raise InvalidRequestError(
            f"'classifier': The model has no classifier {quote(name)}. {nearest(name, self._classifiers)}"
        )

    def method(self, classifier: str, name: str | None) -> Offer:
        if offer := self.offers.get((classifier, name)):
            return offer
        methods = self._methods[self.classifier(classifier)]
        if name is None or name not in self.default_w:
            raise InvalidRequestError(
                f"'method': There is no method {quote(name)}. {nearest(str(name), methods)}"
            )
        needed = lacking(EXPLAINERS[name], self._classifiers[classifier], has_flow=self._has_flow)
        raise InvalidRequestError(
            f"Method {quote(name)} needs {needed}. "
            f"For {quote(classifier)} use {' or '.join(map(quote, methods))}."
        )

    def classifier_cards(self) -> list[ClassifierCard]:
        return [
            ClassifierCard(
                name=name,
                label=model.label,
                description=model.description,
                methods=list(self._methods[name]),
                hops=model.hops if model.local else None,
                link_edits=not model.abilities.no_links,
                drafts=not model.abilities.no_drafts,
                caveat=self._caveats.get(name),
                best_survival=dict.fromkeys(
                    self._methods[name] if name in self._twins else (), MOST_SURVIVAL
                ),
            )
            for name, model in self._classifiers.items()
        ]

    def method_cards(self) -> list[MethodCard]:
        return [
            MethodCard(
                name=name,
                label=EXPLAINERS[name].label,
                description=EXPLAINERS[name].description,
                default_w=w,
                edits_links=EXPLAINERS[name].edits_links,
            )
            for name, w in self.default_w.items()
            if any(name in methods for methods in self._methods.values())
        ]
