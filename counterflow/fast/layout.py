"""Column indices of the kernels' input and output tables. Compiled code reads them, so PyTorch stays out."""

# The columns of `Batch.aims`, which has one row for each query.
NODE, TARGET_ASKED, W, FOCUS, MIN_PROBABILITY, LEAST_MARGIN, ON_TOPIC = range(7)
RUNNER_UP = -1
"""The `TARGET_ASKED` value that means the strongest class after the predicted one."""

# The rows of `Bounds.limits`.
LOW, HIGH, NO_FALL, NO_RISE, COST = range(5)

# The columns of `Results.table`. `LOGITS` starts the C logits before the changes, followed by the C after.
# `SLACK` is how many logits past the objective the answer ends.
TARGET, SLACK, LOG_DENSITY, EFFORT, START, PASSES, CHANGED, LOGITS = range(8)
OWN, FORCED, IMPOSSIBLE = range(3)
"""The values of `START`: the constraints allow the node's own row, force changes to it, or allow no row."""
