"""The methods' constants. The compiled kernels share them, so nothing here may import PyTorch."""

LEAST_MARGIN = 0.02
"""How far past the boundary every search aims, in logits. It is far above float32 rounding."""
TOLERANCE = 0.001
"""A goal missed by less than this is met: batches of different shapes round differently."""
FINAL_CHECK = 1.5
"""A search stops when less than this many times its longest step is left: one step, and the last check."""

# The line search's second pass tries the shares t·OF_CROSSING + OF_UPPER_RUNG of the way between two rungs,
# where a straight line between them meets the goal at t. They lie densest just past t, and end on the
# upper rung, so that the first pass's result is never lost.
OF_CROSSING = (0.5, 0.8, 0.95, 0.995, 0.95, 0.8, 0.5, 0.0)
OF_UPPER_RUNG = (0.0, 0.0, 0.0, 0.005, 0.05, 0.2, 0.5, 1.0)

# Words that suit the text. These were chosen on validation nodes.
ON_TOPIC_SHARE = 0.12
"""Of the vocabulary: how many of the words that a text lacks count as suiting it."""
OFF_TOPIC = 0.15
"""What adding any other word counts for. So it is added only if it does far more than any that suits."""

# ECINN.
STANDARD_ERRORS = 3.3
"""How far apart two classes' means must be for focus to move a feature."""
NARROWER = 1.5
"""A class keeps a number in a band if the rival's standard deviation is over this many times its own."""
BAND = 3.3
"""How far that band reaches from the class's mean, in its standard deviations. It holds 99.9% of a normal."""
SHORTEST_STEP, LONGEST_STEP = 0.01, 20.0
"""In multiples of the latent direction."""
MULTIPLES = (0.0, 0.9, 1.3, 1.9, 2.8, 4.5, 9.0, 30.0)
"""The ladder, in multiples of the decoded shift."""
WIDE_MULTIPLES = (*MULTIPLES, 100.0, 1_000.0)
USUAL_WORDS = 128
"""The most words that the quick pass edits."""
OUT_OF_FOCUS = 1e-6
"""The weight of a word that does not separate the classes, which so comes after all that do."""
OUT_OF_FOCUS_ON_TOPIC = 0.7
"""The same where words are to suit the text. Those that separate the classes are alike for all texts."""

# The sparse method.
ROUNDS = 4
EDITS_A_ROUND = 256
CANDIDATES_A_PASS = 32
"""A deadline is looked at only between passes."""
ASCENT_STEPS = 16
ASCENT_STEP = 0.15
"""As a share of a feature's range."""
SHARES = (0.0, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.4, 0.7, 1.0)
"""The ladder for pulling numbers back, in shares of their change."""
LEAST_MEANING = 1e-6
"""What a word counts for when the classes' means give no reason to change it."""
