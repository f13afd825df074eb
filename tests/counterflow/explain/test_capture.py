"""Recordings: the CPU's, and what CUDA graphs need as far as it can be checked without a GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from counterflow.explain.capture import Captured
from counterflow.explain.problem import Effort
from counterflow.explain.tape import DivergedError, record_tape


def table(count):
    return torch.tensor([[i % 90, i % 4 - 1, 1 + i / 10, i % 2] for i in range(count)], dtype=torch.float64)


def test_batches_are_padded_to_the_next_size(load):
    engine, ran = load("table")._engine, []

    def compute(rows):
        return engine.plain_ecinn(rows, Effort())

    def record(compute, inputs):
        outputs = compute(inputs)

        def replay():
            ran.append(len(inputs))
            return outputs.copy_(compute(inputs))

        return replay

    captured = Captured(compute, table(1), (1, 4, 8), record)
    results = [captured(table(count)) for count in (3, 1, 5, 8, 4)]
    assert ran == [4, 1, 8, 8, 4]
    for result in results:
        torch.testing.assert_close(result, compute(table(len(result))), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("bundle", ["table", "words"])
@pytest.mark.parametrize("size", [1, 4])
def test_a_tape_gives_what_pytorch_does_on_inputs_it_was_not_recorded_with(load, bundle, size):
    engine, inputs = load(bundle)._engine, table(size)
    replay = record_tape(lambda rows: engine.plain_ecinn(rows, Effort()), inputs)
    for rows in table(10 * size).split(size):
        inputs.copy_(rows)
        torch.testing.assert_close(replay(), engine.plain_ecinn(rows, Effort()), rtol=1e-3, atol=1e-3)


def test_a_tape_refuses_inputs_that_would_take_another_branch():
    inputs = torch.tensor([1.0, 2.0])
    replay = record_tape(lambda x: x * 2 if (x > 0).all() else -x, inputs)
    inputs[0] = -1
    with pytest.raises(DivergedError):
        replay()
    inputs[0] = 5
    assert replay().tolist() == [10, 4]


@pytest.mark.parametrize("bundle", ["table", "words"])
def test_the_constant_path_never_reads_a_value_on_the_host(load, bundle):
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.add(func)
            return func(*args, **(kwargs or {}))

    engine, rows = load(bundle)._engine, table(5)
    engine.plain_ecinn(rows, Effort())
    with Watch():
        engine.plain_ecinn(rows, Effort())
    waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    # Indexing is tagged for its boolean masks, which this path does not use.
    assert [op for op in seen if waits & set(op.tags) and op is not torch.ops.aten.index.Tensor] == []
    assert torch.ops.aten.addmm.default in seen
