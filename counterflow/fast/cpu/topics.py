"""A topic model. A word suits a text if the text's low-rank reconstruction scores it highly."""

import numpy as np

from counterflow.fast.cpu.arrays import Schema
from counterflow.fast.cpu.jit import compiled, vectorised
from counterflow.fast.cpu.ranking import best_first
from counterflow.fast.cpu.units import dot, plus, row
from counterflow.fast.cpu.vectors import doubles
from counterflow.methods.tuning import OFF_TOPIC, ON_TOPIC_SHARE


@compiled
def preference(schema: Schema, x: np.ndarray, target: int, rival: int) -> np.ndarray:
    """Return each feature's edit weight, (F,): 1, or less for adding a word that does not suit `x`."""
    columns, suitability = schema.columns, _suitability(schema, x, target, rival)
    for j in range(len(x)):
        suitability[j] = suitability[j] if columns[j]["word"] and not x[j] > 0 else -np.inf
    best = best_first(suitability, -np.inf, int(np.ceil(ON_TOPIC_SHARE * len(x))))
    least, weights = suitability[best[-1]] if len(best) else -np.inf, doubles(len(schema.first) - 1)
    for j in range(len(x)):
        weights[columns[j]["feature"]] = OFF_TOPIC if -np.inf < suitability[j] < least else 1.0
    return weights


@vectorised
def _suitability(schema: Schema, x: np.ndarray, target: int, rival: int) -> np.ndarray:
    topics, weights, result = schema.topics, schema.word_weights, doubles(len(x))
    mixture = plus(row(schema.class_topics, target), -1, row(schema.class_topics, rival))
    for j in range(len(x)):
        if x[j] > 0:
            mixture = plus(mixture, weights[j], row(topics, j))
    for j in range(len(x)):
        result[j] = dot(row(topics, j), mixture)
    return result
