"""The columns of the tables that kernels take and give. Compiled code reads them, so PyTorch stays out."""

# A batch's `aims`.
NODE, TARGET_ASKED, W, FOCUS, MIN_PROBABILITY = range(5)
RUNNER_UP = -1
"""As a target: the strongest class after the predicted one."""

# The `table` of its results. `FORCED` is 1 where the bounds exclude the node's own row. From `LOGITS` on
# stand the C logits before the changes, and the C after them.
TARGET, SLACK, LOG_DENSITY, FORCED, PASSES, CHANGED, LOGITS = range(7)
