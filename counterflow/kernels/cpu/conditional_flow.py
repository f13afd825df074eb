"""The conditional flow's view of one node. Rows are in the user's units."""

import numpy as np

from counterflow.kernels.cpu.arrays import Weights
from counterflow.kernels.cpu.jit import compiled, struct, vectorised
from counterflow.kernels.cpu.vectors import add_row, dot, doubles, f32, floats, integers, relu, squash


@struct
class View:
    """`Weights`, with one node's context applied, and room for the pass under way."""

    scaling: np.ndarray
    reads: np.ndarray
    scales: np.ndarray
    shifts: np.ndarray
    biases: np.ndarray
    head: np.ndarray
    shortcuts: np.ndarray
    log_gain: float
    conditioning: np.ndarray  # (2H + C,): what the context adds to both hidden layers and to the logits.
    hidden: tuple[np.ndarray, np.ndarray]  # Each subnet's hidden layer, with room for the logits after it.
    inputs: np.ndarray  # (W,), as are the rest.
    log_scales: np.ndarray
    stretches: np.ndarray
    present: np.ndarray


@compiled
def view_of(weights: Weights, contexts: np.ndarray, node: int) -> View:
    width, units = weights.reads.shape
    conditioning, bias = floats(weights.context.shape[1]), contexts.shape[1]
    for k in range(len(conditioning)):
        conditioning[k] = weights.context[bias, k]
    for k in range(bias):
        add_row(conditioning, weights.context, k, contexts[node, k])
    room = units + len(weights.head)
    return View(
        weights.scaling,
        weights.reads,
        weights.scales,
        weights.shifts,
        weights.biases,
        weights.head,
        weights.shortcuts,
        weights.log_gain,
        conditioning,
        (floats(room), floats(room)),
        floats(width),
        floats(width),
        floats(width),
        integers(width + 1),
    )


@vectorised
def logits(view: View, x: np.ndarray) -> np.ndarray:
    """As `encode` gives them, in a time that grows with the inputs that are not zero, and not with W.

    A coupling gives input · stretch + shift. The stretch matters only where the input is not zero, and
    the shifts are linear in the hidden layer, so `shortcuts` carries them past the W columns.
    """
    reads, head, shortcuts, conditioning = view.reads, view.head, view.shortcuts, view.conditioning
    inputs, present, stretches, (first, second) = _scale(view, x), view.present, view.stretches, view.hidden
    (width, units), classes = reads.shape, len(head)
    count = split = np.int64(0)
    for half_end in (width // 2, width):
        split = count
        for j in range(0 if half_end < width else width // 2, half_end):
            present[count] = j
            count += inputs[j] != 0

    for k in range(units):
        first[k] = conditioning[k]
    for i in range(split, count):
        add_row(first, reads, present[i], inputs[present[i]])
    _stretch_present(view, first, np.int64(0), split)

    # `second` gathers the logits too, after its own units.
    for k in range(units + classes):
        second[k] = conditioning[units + k] + shortcuts[2 * units, k]
    for k in range(units):
        if first[k] > 0:
            add_row(second, shortcuts, k, first[k])
    for i in range(split):
        add_row(second, reads, present[i], stretches[i])
    _stretch_present(view, second, split, count)

    result = floats(classes)
    for c in range(classes):
        total = second[units + c]
        for k in range(units):
            total += second[k] * shortcuts[units + k, units + c]
        for i in range(count):
            total += stretches[i] * head[c, present[i]]
        result[c] = total
    return result


@vectorised
def _stretch_present(view: View, hidden: np.ndarray, start: int, stop: int) -> None:
    """Finish a hidden layer, and set `stretches[i]` to input · stretch for those of the present columns."""
    scales, biases, inputs, present = view.scales, view.biases, view.inputs, view.present
    log_scales, stretches = view.log_scales, view.stretches
    relu(hidden, scales.shape[1])
    for i in range(start, stop):
        log_scales[i] = biases[0, present[i]] + dot(scales, present[i], hidden)
    squash(log_scales, stretches, start, stop)
    for i in range(start, stop):
        stretches[i] *= inputs[present[i]]


@vectorised
def encode(view: View, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The latent code and the logits. The view then holds this pass's activations."""
    inputs, stretches, head, conditioning = _scale(view, x), view.stretches, view.head, view.conditioning
    z = floats(len(inputs))
    for j in range(len(z)):
        z[j] = inputs[j]
    for layer in range(2):
        start, stop, shifts = _subnet(view, layer, z)
        for j in range(start, stop):
            z[j] = z[j] * stretches[j] + shifts[j]
    result = floats(len(head))
    for c in range(len(head)):
        result[c] = conditioning[len(conditioning) - len(head) + c] + dot(head, c, z)
    return z, result


@vectorised
def decode(view: View, z: np.ndarray, columns: int) -> np.ndarray:
    """The row whose code is `z`, which is overwritten."""
    stretches, scaling = view.stretches, view.scaling
    for layer in range(1, -1, -1):
        start, stop, shifts = _subnet(view, layer, z)
        for j in range(start, stop):
            z[j] = (z[j] - shifts[j]) / stretches[j]
    x = doubles(columns)
    for j in range(columns):
        x[j] = (z[j] - scaling[1, j]) / scaling[0, j]
    return x


@vectorised
def log_determinant(view: View) -> float:
    """Of the row that was last encoded."""
    total, log_scales = view.log_gain, view.log_scales
    for j in range(len(log_scales)):
        total += log_scales[j]
    return total


@vectorised
def backward(view: View, slopes: np.ndarray, columns: int) -> np.ndarray:
    """The gradient of Σ slopes · logits at the row that was last encoded."""
    reads, scales, shifts, head, scaling = view.reads, view.scales, view.shifts, view.head, view.scaling
    inputs, log_scales, stretches = view.inputs, view.log_scales, view.stretches
    width, units = reads.shape
    at_columns, at_hidden = floats(width), floats(units)
    for j in range(width):
        at_columns[j] = 0
    for c in range(len(head)):
        add_row(at_columns, head, c, f32(slopes[c]))
    for layer in range(1, -1, -1):
        (start, stop), hidden = _half(width, layer), view.hidden[layer]
        for k in range(units):
            at_hidden[k] = 0
        for j in range(start, stop):
            add_row(at_hidden, shifts, j, at_columns[j])
            at_columns[j] *= stretches[j]
            if inputs[j] != 0:
                add_row(
                    at_hidden, scales, j, at_columns[j] * inputs[j] * (f32(1) - log_scales[j] * log_scales[j])
                )
        for k in range(units):
            at_hidden[k] = at_hidden[k] if hidden[k] > 0 else f32(0)
        start, stop = _half(width, 1 - layer)
        for j in range(start, stop):
            at_columns[j] += dot(reads, j, at_hidden)
    gradient = doubles(columns)
    for j in range(columns):
        gradient[j] = at_columns[j] * scaling[0, j]
    return gradient


@vectorised
def _subnet(view: View, layer: int, z: np.ndarray) -> tuple[int, int, np.ndarray]:
    """The half that a coupling changes, and its shifts. Its stretches are left in the view."""
    reads, scales, shifts, biases = view.reads, view.scales, view.shifts, view.biases
    conditioning, hidden, log_scales = view.conditioning, view.hidden[layer], view.log_scales
    width, units = reads.shape
    for k in range(units):
        hidden[k] = conditioning[layer * units + k]
    start, stop = _half(width, 1 - layer)
    for j in range(start, stop):
        if z[j] != 0:
            add_row(hidden, reads, j, z[j])
    relu(hidden, units)
    (start, stop), result = _half(width, layer), floats(width)
    for j in range(start, stop):
        log_scales[j] = biases[0, j] + dot(scales, j, hidden)
        result[j] = biases[1, j] + dot(shifts, j, hidden)
    squash(log_scales, view.stretches, start, stop)
    return start, stop, result


@compiled
def _half(width: int, layer: int) -> tuple[int, int]:
    return (width // 2, width) if layer else (0, width // 2)


@vectorised
def _scale(view: View, x: np.ndarray) -> np.ndarray:
    inputs, scaling = view.inputs, view.scaling
    inputs[-1] = 0  # A single column has a second beside it.
    for j in range(len(x)):
        inputs[j] = x[j] * scaling[0, j] + scaling[1, j]
    return inputs
