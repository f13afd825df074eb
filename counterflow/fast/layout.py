"""The columns of the tables that kernels take and give. Compiled code reads them, so PyTorch stays out."""

# A batch's `aims`.
NODE, TARGET_ASKED, W, FOCUS, MIN_PROBABILITY, LEAST_MARGIN, ON_TOPIC = range(7)
RUNNER_UP = -1
"""As a target: the strongest class after the predicted one."""

# The rows of its `limits`.
LOW, HIGH, NO_FALL, NO_RISE, COST = range(5)

# The `table` of its results. From `LOGITS` on stand the C logits before the changes, and the C after them.
TARGET, SLACK, LOG_DENSITY, EFFORT, START, PASSES, CHANGED, LOGITS = range(8)
OWN, FORCED, IMPOSSIBLE = range(3)
"""As a `START`: the constraints allow the node's own row, force changes to it, or allow no row at all."""
