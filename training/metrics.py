"""A classifier's scores on held-out nodes, with 95% intervals, and caveats where they are poor."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import binomtest, norm, rankdata
from sklearn.metrics import f1_score, precision_recall_fscore_support, roc_auc_score

from counterflow.engine.verdict import decision, votes_of
from counterflow.errors import quote
from counterflow.graphs.graph import Graph, Split
from counterflow.models.task import Readout

Scores = dict[str, Any]

_CLEAR_ACCURACY_GAIN = 0.1
"""The share of the baseline's errors that a model must avoid to be clearly better than it."""
_CLEAR_AUC = 0.75
_CLEAR_LEAD = 0.03
"""A plain model must lead by this much, and lie beyond the classifier's interval, to be clearly better."""
_PLAIN_INPUTS = {"features": "a node's own features", "degree": "a node's number of links"}
_LEVEL = 0.95
_TAILS = ((1 - _LEVEL) / 2, (1 + _LEVEL) / 2)
_RESAMPLES = 1_000
_BIN_EDGES = np.arange(11) / 10


def macro_f1(labels: np.ndarray, predicted: np.ndarray) -> float:
    """Average F1 over the classes that occur in either."""
    return float(f1_score(labels, predicted, average="macro", zero_division=0))


def held_out_metrics(
    graph: Graph,
    logits: Mapping[str, np.ndarray],
    baselines: Mapping[str, np.ndarray] | None = None,
    readout: Readout | None = None,
) -> dict[str, Any]:
    """Score each classifier on the test nodes, beside always answering the commonest class.

    That is counted on the validation nodes too, since a benchmark's training nodes are often balanced.

    Args:
        logits: Each classifier's, (N, C), the default one first.
        baselines: The same for the plain models, as `baseline_logits` gives them.
        readout: Any threshold by which the classifiers decide. The plain models decide by it too.
    """
    test = graph.split == Split.TEST
    labels, classes = graph.labels[test], graph.classes
    seen = (graph.split == Split.TRAIN) | (graph.split == Split.VALIDATION)
    majority = np.bincount(graph.labels[seen]).argmax()
    always = np.full(len(labels), majority)
    rates = np.bincount(labels, minlength=len(classes)) / len(labels)

    def scored(values: np.ndarray) -> Scores:
        return _scores(labels, *_decided(values[test], readout), classes)

    metrics: dict[str, Any] = {
        "test_nodes": len(labels),
        "class_rates": dict(zip(classes, rates.tolist(), strict=True)),
        "majority_class": classes[majority],
        "baseline": _scores(labels, always, np.eye(len(classes))[always], classes),
        "baselines": {name: scored(values) for name, values in (baselines or {}).items()},
    }
    own = {name: scored(values) for name, values in logits.items()}
    if readout is not None:
        # A threshold gives up accuracy on purpose, so it is no reason to doubt a model.
        plain = held_out_metrics(graph, logits, baselines)
        for name, scores in own.items():
            caveat = plain[name]["caveat"]
            metrics[name] = scores | {"caveat": caveat and f"{caveat} These figures leave out the threshold."}
        return metrics | {"caveat": metrics[next(iter(logits))]["caveat"]}
    others = [*own.values(), *metrics["baselines"].values()]
    hopeless = all(_is_weak(scores, metrics["baseline"]) for scores in others)
    for name, scores in own.items():
        doubts = filter(None, [_leak(graph), _caveat(scores, metrics, hopeless)])
        metrics[name] = scores | {"caveat": " ".join(doubts) or None}
    # The model's own caveat is that of the classifier which answers by default.
    return metrics | {"caveat": metrics[next(iter(logits))]["caveat"]}


def judge_classifier(graph: Graph, logits: np.ndarray, readout: Readout | None = None) -> dict[str, Any]:
    """Score every node's `logits`, (N, C), on the test nodes. A class without any has no F1."""
    test = graph.split == Split.TEST
    labels, (predicted, probabilities) = graph.labels[test], _decided(logits[test], readout)
    _, recall, f1, counts = precision_recall_fscore_support(
        labels, predicted, labels=range(len(graph.classes)), zero_division=0
    )
    return {
        "macro_f1": macro_f1(labels, predicted),
        "mean_recall": float(recall[counts > 0].mean()),
        "classes": {
            name: {"nodes": int(count), "f1": float(score) if count else None}
            for name, score, count in zip(graph.classes, f1, counts, strict=True)
        },
        **calibration(probabilities[np.arange(len(labels)), predicted], predicted == labels),
    }


def calibration(confidence: np.ndarray, correct: np.ndarray) -> dict[str, Any]:
    """Compare accuracy with confidence in ten bins, and give the expected calibration error."""
    bins, gaps = [], 0.0
    for low, high in pairwise(_BIN_EDGES.tolist()):
        inside = (low < confidence) & (confidence <= high)
        if nodes := int(inside.sum()):
            stated, accuracy = float(confidence[inside].mean()), float(correct[inside].mean())
            bins.append({"low": low, "high": high, "nodes": nodes, "stated": stated, "accuracy": accuracy})
            gaps += nodes * abs(stated - accuracy)
    return {"calibration_error": gaps / len(correct), "calibration": bins}


def _decided(logits: np.ndarray, readout: Readout | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's decision, (N,), and its probabilities, (N, C), which no threshold changes."""
    return np.asarray(decision(votes_of(readout, logits))), softmax(logits.astype(float), axis=1)


def _scores(
    labels: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray, classes: tuple[str, ...]
) -> Scores:
    present = np.unique(labels)
    areas = [roc_auc_score(labels == c, probabilities[:, c]) for c in present if len(present) > 1]
    return {
        "macro_f1": macro_f1(labels, predicted),
        "accuracy": float(np.mean(labels == predicted)),
        "auc": float(np.mean(areas)) if areas else None,
        "intervals": {
            "macro_f1": macro_f1_interval(labels, predicted),
            "accuracy": accuracy_interval(labels, predicted),
            "auc": auc_interval(labels, probabilities) if areas else None,
        },
        "mean_probabilities": dict(zip(classes, probabilities.mean(0).tolist(), strict=True)),
        "never_predicted": [classes[c] for c in np.setdiff1d(present, predicted)],
    }


def _is_weak(scores: Scores, baseline: Scores) -> bool:
    if scores["auc"] is None or scores["auc"] >= _CLEAR_AUC:
        return False
    avoided = scores["accuracy"] - baseline["accuracy"]
    return scores["auc"] < 0.7 or avoided <= _CLEAR_ACCURACY_GAIN * (1 - baseline["accuracy"])


def _leak(graph: Graph) -> str | None:
    if not (leaks := (graph.reading or {}).get("leaks")):
        return None
    name = max(leaks, key=leaks.get)
    others = f" So do {len(leaks) - 1:,} more." if len(leaks) > 2 else " So does one more." * (len(leaks) - 1)
    return (
        f"Column {quote(name)} nearly gives the label away: alone it gets {leaks[name]:.0%} of nodes right."
        f"{others} If it is known only once the label is, the scores mean nothing: train again with --ignore."
    )


def _caveat(scores: Scores, metrics: Mapping[str, Any], hopeless: bool) -> str | None:
    """Say why to doubt a classifier, if at all. `hopeless` means that every model is weak on this data."""
    if _is_weak(scores, baseline := metrics["baseline"]):
        fault = "from this data" if hopeless else "by this classifier, though another model does better"
        return (
            f"The classes are barely predictable {fault}. On held-out nodes the model's AUC is "
            f"{scores['auc']:.2f}, where guessing gives 0.50, and its accuracy is {scores['accuracy']:.2f}, "
            f"where always answering '{metrics['majority_class']}' gives {baseline['accuracy']:.2f}. Its "
            "explanations describe a weak model, not the real decisions."
        )
    for name, plain in metrics["baselines"].items():
        for key, word in (("accuracy", "accuracy"), ("auc", "AUC")):
            if scores[key] is not None and plain[key] > max(
                scores["intervals"][key][1], scores[key] + _CLEAR_LEAD
            ):
                return (
                    f"A plainer model does better. On held-out nodes this classifier's {word} is "
                    f"{scores[key]:.2f}, where a logistic regression on {_PLAIN_INPUTS[name]} gives "
                    f"{plain[key]:.2f}. Its explanations may describe its own mistakes."
                )
    return None


def accuracy_interval(labels: np.ndarray, predicted: np.ndarray) -> list[float]:
    """Return Wilson's interval for accuracy."""
    test = binomtest(int(np.sum(labels == predicted)), len(labels))
    return [float(end) for end in test.proportion_ci(_LEVEL, method="wilson")]


def macro_f1_interval(labels: np.ndarray, predicted: np.ndarray) -> list[float]:
    """Bootstrap macro F1. It resamples the confusion matrix, so more nodes cost no more."""
    (real, given), counts = np.unique([labels, predicted], axis=1, return_counts=True)
    cells = np.random.default_rng(0).multinomial(len(labels), counts / len(labels), _RESAMPLES)
    classes = np.union1d(real, given)
    is_real, is_given = (1.0 * (each[:, None] == classes) for each in (real, given))
    hits, sizes = cells @ (is_real * is_given), cells @ (is_real + is_given)
    scores = (2 * hits / sizes.clip(min=1)).sum(1) / (sizes > 0).sum(1)
    return np.quantile(scores, _TAILS).tolist()


def auc_interval(labels: np.ndarray, probabilities: np.ndarray) -> list[float]:
    """Return DeLong's interval for the mean one-against-rest AUC. `labels` holds two classes or more."""
    present, areas, influence = np.unique(labels), [], np.zeros(len(labels))
    for label in present:
        inside, scores = labels == label, probabilities[:, label]
        ranks = rankdata(scores)
        # The share of the other side that each node is rightly ordered against.
        above = (ranks[inside] - rankdata(scores[inside])) / np.sum(~inside)
        below = 1 - (ranks[~inside] - rankdata(scores[~inside])) / np.sum(inside)
        areas.append(above.mean())
        influence[inside] += (above - areas[-1]) / len(above)
        influence[~inside] += (below - areas[-1]) / len(below)
    error = np.linalg.norm(influence) / len(present)
    return (np.mean(areas) + error * norm.ppf(_TAILS)).clip(0, 1).tolist()
