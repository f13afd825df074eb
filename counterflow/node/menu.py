"""The classifiers and methods that one model offers. A query's names are checked here."""

from typing import NamedTuple

from counterflow.data.survival import SurvivalCurve
from counterflow.descriptions import ClassifierCard, MethodCard
from counterflow.errors import InvalidRequestError, nearest, quote
from counterflow.explainers.base import Explainer
from counterflow.explainers.registry import EXPLAINERS, explainers_for
from counterflow.features import mostly_words
from counterflow.node.parts import BundleParts


class Offer(NamedTuple):
    explainer: Explainer
    default_w: float | None
    survival: SurvivalCurve | None


class Menu:
    """Attributes:
    offers: By classifier and method. A method of `None` is the default.
    """

    def __init__(self, parts: BundleParts) -> None:
        self._classifiers = parts.classifiers
        self._caveats, self._survival = parts.caveats, parts.survival
        self._methods = {name: explainers_for(model) for name, model in parts.classifiers.items()}
        words = mostly_words(parts.graph.features)
        self._default_w = {name: explainer.default_w(words) for name, explainer in EXPLAINERS.items()}
        self.offers: dict[tuple[str, str | None], Offer] = {}
        for classifier, methods in self._methods.items():
            for name, explainer in methods.items():
                self.offers[classifier, name] = offer = Offer(
                    explainer, self._default_w[name], parts.survival.get(classifier, {}).get(name)
                )
                self.offers.setdefault((classifier, None), offer)

    def classifier(self, name: str) -> str:
        if name not in self._classifiers:
            raise InvalidRequestError(
                f"'classifier': The model has no classifier {quote(name)}. {nearest(name, self._classifiers)}"
            )
        return name

    def or_default(self, name: str | None) -> str:
        return next(iter(self._classifiers)) if name is None else self.classifier(name)

    def method(self, classifier: str, name: str | None) -> Offer:
        if offer := self.offers.get((classifier, name)):
            return offer
        methods = self._methods[self.classifier(classifier)]
        if name not in self._default_w:
            raise InvalidRequestError(
                f"'method': There is no method {quote(name)}. {nearest(str(name), methods)}"
            )
        suited = " or ".join(quote(each) for each, offered in self._methods.items() if name in offered)
        raise InvalidRequestError(
            f"Method {quote(name)} needs classifier {suited}. "
            f"For {quote(classifier)} use {' or '.join(map(quote, methods))}."
        )

    def classifier_cards(self) -> list[ClassifierCard]:
        return [
            ClassifierCard(
                name=name,
                label=model.label,
                description=model.description,
                methods=list(self._methods[name]),
                caveat=self._caveats.get(name),
                best_survival={method: c.shares[-1] for method, c in self._survival.get(name, {}).items()},
            )
            for name, model in self._classifiers.items()
        ]

    def method_cards(self) -> list[MethodCard]:
        return [
            MethodCard(
                name=name, label=EXPLAINERS[name].label, description=EXPLAINERS[name].description, default_w=w
            )
            for name, w in self._default_w.items()
        ]
