"""The conditional flow's forward, inverse and backward passes for one node. Rows are in the user's units."""

import numpy as np

from counterflow.fast.cpu.arrays import UNITS, Weights
from counterflow.fast.cpu.jit import compiled, struct, variable, vectorised
from counterflow.fast.cpu.units import dot, no_units, plus, row, set_row, where_positive
from counterflow.fast.cpu.vectors import doubles, f32, floats, indices, inner, integers, squash


@struct
class View:
    """The flow's `Weights` with one node's context applied, and buffers for the current pass."""

    scaling: np.ndarray
    reads: np.ndarray
    scales: np.ndarray
    shifts: np.ndarray
    scale_biases: np.ndarray
    blocks: np.ndarray
    head: np.ndarray
    onto_second: np.ndarray
    onto_logits: np.ndarray
    class_biases: np.ndarray
    log_gain: float
    temperature: float
    conditioning: np.ndarray  # (2, H): what the context adds to each subnet's hidden layer.
    prior: np.ndarray  # (C,): what it adds to the logits.
    hidden: np.ndarray  # (2, H)
    outputs: np.ndarray  # (P, H): of one subnet.
    inputs: np.ndarray  # (W,), as are the rest.
    log_scales: np.ndarray
    stretches: np.ndarray
    present: np.ndarray


@compiled
def view_of(weights: Weights, contexts: np.ndarray, node: int) -> View:
    width, prior = len(weights.reads), floats(len(weights.head))
    conditioning = np.empty((2, UNITS), np.float32)
    for layer in range(2):
        first = layer * (UNITS + 1)
        total = row(weights.context, first + UNITS)
        for k in range(UNITS):
            total = plus(total, contexts[node, k], row(weights.context, first + k))
        set_row(conditioning, layer, total)
    for c in range(len(prior)):
        prior[c] = weights.class_biases[0, c] + dot(row(weights.onto_logits, 3 * c), row(contexts, node))
    return View(
        weights.scaling,
        weights.reads,
        weights.scales,
        weights.shifts,
        weights.scale_biases,
        weights.blocks,
        weights.head,
        weights.onto_second,
        weights.onto_logits,
        weights.class_biases,
        weights.log_gain,
        weights.temperature,
        conditioning,
        prior,
        np.empty((2, UNITS), np.float32),
        np.empty((len(weights.blocks) // (2 * UNITS + 2), UNITS), np.float32),
        floats(width),
        floats(width),
        floats(width),
        integers(max(width, UNITS) + 1),
    )


@vectorised
def logits(view: View, x: np.ndarray) -> np.ndarray:
    """Compute the same logits as `encode`, but with arithmetic only for the non-zero inputs.

    A coupling gives input · stretch + shift. The stretch matters only where the input is not zero. The
    shifts are linear in the hidden layer, so `onto_second` and `onto_logits` carry them past the W columns.
    """
    reads, head, onto_second, onto_logits = view.reads, view.head, view.onto_second, view.onto_logits
    inputs, present, stretched, hidden = _scale(view, x), view.present, view.stretches, view.hidden
    # The non-zero columns: the first half's up to `split`, and the second's up to `count`.
    split = _find_present(inputs, present, variable(0), len(inputs) // 2, variable(0))
    count = _find_present(inputs, present, len(inputs) // 2, len(inputs), split)

    first = row(view.conditioning, 0)
    for i in indices(split, count):
        first = plus(first, inputs[np.uint64(present[i])], row(reads, present[i]))
    set_row(hidden, 0, where_positive(first, first))
    _stretch_present(view, variable(0), variable(0), split)

    second = plus(row(view.conditioning, 1), 1, row(onto_second, UNITS))
    for k in range(UNITS):
        second = plus(second, hidden[0, k], row(onto_second, k))
    for i in range(split):
        second = plus(second, stretched[i], row(reads, present[i]))
    set_row(hidden, 1, where_positive(second, second))
    _stretch_present(view, variable(1), split, count)

    result, prior, class_biases = floats(len(head)), view.prior, view.class_biases
    for c in range(len(head)):
        total = prior[c] + class_biases[1, c]
        total += dot(row(onto_logits, 3 * c + 1), row(hidden, 0)) + dot(
            row(onto_logits, 3 * c + 2), row(hidden, 1)
        )
        for i in range(count):
            total += stretched[i] * head[c, np.uint64(present[i])]
        result[c] = total
    return result


@compiled
def _find_present(inputs: np.ndarray, present: np.ndarray, start: int, stop: int, count: int) -> int:
    """Write the non-zero inputs' indices to `present`, from `count` on, and return the new count."""
    for j in indices(start, stop):
        present[np.uint64(count)] = j
        count += inputs[j] != 0
    return count


@vectorised
def _stretch_present(view: View, layer: int, start: int, stop: int) -> None:
    """Set `stretches[i]` to input · stretch for the columns in `present[start:stop]`."""
    scales, biases, inputs, present = view.scales, view.scale_biases, view.inputs, view.present
    log_scales, stretches, hidden = view.log_scales, view.stretches, row(view.hidden, layer)
    for i in indices(start, stop):
        log_scales[i] = biases[np.uint64(present[i])] + dot(row(scales, present[i]), hidden)
    squash(log_scales, stretches, start, stop)
    for i in indices(start, stop):
        stretches[i] *= inputs[np.uint64(present[i])]


@vectorised
def encode(view: View, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the latent code and the logits of `x`, and keep this pass's activations in the view."""
    inputs, stretches, head, prior = _scale(view, x), view.stretches, view.head, view.prior
    z = floats(len(inputs))
    for j in range(len(z)):
        z[j] = inputs[j]
    for layer in range(2):
        start, stop, shifts = _subnet(view, layer, z)
        for j in indices(start, stop):
            z[j] = z[j] * stretches[j] + shifts[j - np.uint64(start)]
    result = floats(len(head))
    for c in range(len(head)):
        result[c] = prior[c] + inner(head, c, z)
    return z, result


@vectorised
def decode(view: View, z: np.ndarray, columns: int) -> np.ndarray:
    """Invert the flow: return the feature row whose latent code is `z`. This overwrites `z`."""
    stretches, scaling = view.stretches, view.scaling
    for layer in range(1, -1, -1):
        start, stop, shifts = _subnet(view, layer, z)
        for j in indices(start, stop):
            z[j] = (z[j] - shifts[j - np.uint64(start)]) / stretches[j]
    x = doubles(columns)
    for j in range(columns):
        x[j] = (z[j] - scaling[1, j]) / scaling[0, j]
    return x


@vectorised
def log_determinant(view: View) -> float:
    """Return the log-determinant of the flow's Jacobian at the row that was last encoded."""
    total, log_scales = view.log_gain, view.log_scales
    for j in range(len(log_scales)):
        total += log_scales[j]
    return total


@vectorised
def backward(view: View, slopes: np.ndarray, columns: int) -> np.ndarray:
    """Return the gradient of Σ slopes · logits at the row that was last encoded."""
    reads, scales, shifts, head, scaling = view.reads, view.scales, view.shifts, view.head, view.scaling
    inputs = view.inputs
    log_scales = view.log_scales
    stretches = view.stretches
    at_columns = floats(len(reads))
    for j in range(len(reads)):
        at_columns[j] = 0
    for c in range(len(head)):
        for j in range(len(reads)):
            at_columns[j] += f32(slopes[c]) * head[c, j]
    for layer in range(1, -1, -1):
        at_hidden = no_units()
        for j in indices(*_half(len(reads), layer)):
            at_hidden = plus(at_hidden, at_columns[j], row(shifts, j))
            at_columns[j] *= stretches[j]
            if inputs[j] != 0:
                through_tanh = f32(1) - log_scales[j] * log_scales[j]
                at_hidden = plus(at_hidden, at_columns[j] * inputs[j] * through_tanh, row(scales, j))
        at_hidden = where_positive(row(view.hidden, layer), at_hidden)
        for j in indices(*_half(len(reads), 1 - layer)):
            at_columns[j] += dot(row(reads, j), at_hidden)
    gradient = doubles(columns)
    for j in range(columns):
        gradient[j] = at_columns[j] * scaling[0, j]
    return gradient


@vectorised
def _subnet(view: View, layer: int, z: np.ndarray) -> tuple[int, int, np.ndarray]:
    """Run one coupling's subnet. Return its half's start, stop and shifts; its stretches go to the view."""
    reads = view.reads
    blocks = view.blocks
    hidden = view.hidden
    log_scales = view.log_scales
    active = view.present
    total = row(view.conditioning, layer)
    for j in indices(*_half(len(z), 1 - layer)):
        if z[j] != 0:
            total = plus(total, z[j], row(reads, j))
    set_row(hidden, layer, where_positive(total, total))

    # The outputs come H at a time, from the units that the ReLU has left on.
    count = _find_present(hidden[layer], active, variable(0), variable(UNITS), variable(0))
    each = len(view.outputs)
    outputs = view.outputs
    for block in range(each):
        first = (layer * each + block) * (UNITS + 1)
        total = row(blocks, first + UNITS)
        for i in range(count):
            total = plus(total, hidden[layer, np.uint64(active[i])], row(blocks, first + active[i]))
        set_row(outputs, block, total)
    (start, stop), flat = _half(len(z), layer), outputs.reshape(outputs.size)
    for j in indices(start, stop):
        log_scales[j] = flat[j - np.uint64(start)]
    squash(log_scales, view.stretches, start, stop)
    return start, stop, flat[stop - start :]


@compiled
def _half(width: int, layer: int) -> tuple[int, int]:
    return (width // 2, width) if layer else (0, width // 2)


@vectorised
def _scale(view: View, x: np.ndarray) -> np.ndarray:
    inputs, scaling = view.inputs, view.scaling
    inputs[-1] = 0  # The padding, if there is only one column.
    for j in range(len(x)):
        inputs[j] = x[j] * scaling[0, j] + scaling[1, j]
    return inputs
