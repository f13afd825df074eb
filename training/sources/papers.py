"""Synthetic conference submissions, whose decisions follow from planted words, citations and noise."""

import random
import re
from collections.abc import Sequence

import numpy as np

from counterflow.graphs.graph import Graph, undirected
from training.sources.paper_phrases import SENTENCES, SLOTS, TITLES, TOPICS, Topic
from training.sources.words import bag_of_words

PAPERS = 1500
CITATIONS_PER_PAPER = 3
# How much likelier a paper is to cite a given paper of its own topic than one of another.
TOPIC_PULL = 40.0
# Papers mostly cite work whose merit is within this many planted words of their own.
MERIT_REACH = 1.5
NEIGHBOUR_WEIGHT = 0.5
NOISE = 1.0
ACCEPTED_SHARE = 0.45

_SMALL_WORDS = {"a", "about", "and", "at", "for", "from", "in", "on", "to", "under", "with", "without"}


def papers_graph(seed: int = 0) -> Graph:
    """Generate papers, whose merit is their count of planted `accept` words less `reject` words.

    The decision adds the mean merit of the papers linked to it, and noise. Topics have no effect on it.
    `truth` holds `planted`, (C, D): whether each word speaks for each class.
    """
    rng, wording = np.random.default_rng(seed), random.Random(seed)
    topics = rng.integers(len(TOPICS), size=PAPERS)
    titles: dict[str, str] = {}
    for topic in topics:
        title, abstract = _write(TOPICS[topic], wording)
        while title in titles:
            title, abstract = _write(TOPICS[topic], wording)
        titles[title] = f"{title}\n{abstract}"
    texts = list(titles.values())
    features, x, _ = bag_of_words(texts)
    names = [feature.name for feature in features]
    planted = np.stack(
        [
            np.isin(names, [word for slot in SLOTS.values() for word in slot.accept]),
            np.isin(names, [word for slot in SLOTS.values() for word in slot.reject]),
        ]
    )
    merit = x @ (planted[0].astype(float) - planted[1])
    edges = _cite(topics, merit, rng)
    score = merit + NEIGHBOUR_WEIGHT * neighbour_mean(merit, edges) + rng.normal(0, NOISE, PAPERS)
    return Graph(
        ids=[str(paper) for paper in range(PAPERS)],
        edges=edges,
        features=features,
        x=x,
        classes=("accept", "reject"),
        labels=(score < np.quantile(score, 1 - ACCEPTED_SHARE)).astype(np.int64),
        titles=list(titles),
        texts=texts,
        source="papers",
        synthetic=True,
        truth={"planted": planted},
    )


def _write(topic: Topic, wording: random.Random) -> tuple[str, str]:
    """Write a title and an abstract. Each slot is filled twice, with different words."""
    phrases: dict[str, str] = {}
    for name, choices in topic._asdict().items():
        phrases[name], phrases[f"other_{name}"] = wording.sample(choices, 2)
    drawn = {
        name: wording.sample(slot.accept + slot.reject + slot.neutral, 2) for name, slot in SLOTS.items()
    }
    abstract = re.sub(
        r"{(\w+)}",
        lambda gap: phrases.get(gap[1]) or drawn[gap[1]].pop(),
        " ".join(wording.choice(group) for group in SENTENCES),
    )
    title = _headline(wording.choice(TITLES).format_map(phrases).split())
    return title, re.sub(r"\b([Aa]) (?=[aeiou])", r"\1n ", abstract)


def _headline(words: Sequence[str]) -> str:
    rest = (word if word in _SMALL_WORDS else word.capitalize() for word in words[1:])
    return " ".join([words[0].capitalize(), *rest])


def _cite(topics: np.ndarray, merit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw links, (2, E), mostly within a topic and between papers of like merit. Some papers draw many."""
    fame = rng.normal(0, 0.7, PAPERS)
    affinity = np.log(TOPIC_PULL) * (topics[:, None] == topics) + fame
    affinity -= 0.5 * ((merit[:, None] - merit) / MERIT_REACH) ** 2
    np.fill_diagonal(affinity, -np.inf)
    # The largest entries after Gumbel noise are a draw without replacement from the softmax.
    keys = affinity + rng.gumbel(size=affinity.shape)
    cited = np.argpartition(-keys, CITATIONS_PER_PAPER, axis=1)[:, :CITATIONS_PER_PAPER]
    return undirected(np.stack([np.repeat(np.arange(PAPERS), CITATIONS_PER_PAPER), cited.ravel()]), PAPERS)


def neighbour_mean(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Average `values`, (N,), over each node's neighbours. A node without any gets 0."""
    ends, count = edges.ravel(), len(values)
    return np.bincount(ends, values[edges[::-1].ravel()], count) / np.bincount(ends, None, count).clip(1)
