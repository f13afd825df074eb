"""The methods' constants. The compiled kernels share them, so nothing here may import PyTorch."""

LEAST_MARGIN = 0.02
"""The default least margin past the decision boundary, in logits. It is far above float32 rounding."""
TOLERANCE = 0.001
"""The shortfall in logits that still meets an objective: batches of different shapes round differently."""
FINAL_CHECK = 1.5
"""The time that a search reserves for one more step and the final check, in multiples of its longest step."""

# The line search's second pass tries fractions t·OF_CROSSING + OF_UPPER_RUNG of the way between two rungs,
# where linear interpolation puts zero slack at t. The fractions lie densest just past t, and end on the
# upper rung, so that the first pass's result is never lost.
OF_CROSSING = (0.5, 0.8, 0.95, 0.995, 0.95, 0.8, 0.5, 0.0)
OF_UPPER_RUNG = (0.0, 0.0, 0.0, 0.005, 0.05, 0.2, 0.5, 1.0)

# Words that suit the text. These were chosen on validation nodes.
ON_TOPIC_SHARE = 0.12
"""The number of absent words that count as suiting a text, as a fraction of the vocabulary."""
OFF_TOPIC = 0.05
"""The weight of adding any other word, which is therefore added only if it gains far more."""

# ECINN.
STANDARD_ERRORS = 3.3
"""The least gap between two classes' means, in standard errors, for `focus` to move a feature."""
NARROWER = 1.5
"""The ratio of the rival's standard deviation to the target's above which the target has a narrow band."""
BAND = 3.3
"""The half-width of that band, in the target class's standard deviations. It holds 99.9% of a normal."""
SHORTEST_STEP, LONGEST_STEP = 0.01, 20.0
"""The limits of the step in latent space, in multiples of the latent direction."""
MULTIPLES = (0.0, 0.9, 1.3, 1.9, 2.8, 4.5, 9.0, 30.0)
"""ECINN's line-search ladder, in multiples of the decoded shift."""
WIDE_MULTIPLES = (*MULTIPLES, 100.0, 1_000.0)
USUAL_WORDS = 128
"""The most words that the quick pass edits."""
OUT_OF_FOCUS = 1e-6
"""The weight of a word that does not separate the classes, which ranks it after all that do."""
OUT_OF_FOCUS_ON_TOPIC = 0.7
"""`OUT_OF_FOCUS` with `on_topic`. It is mild, as the words that separate classes are alike for all texts."""

# The sparse method.
ROUNDS = 4
EDITS_A_ROUND = 256
CANDIDATES_A_PASS = 32
"""The most candidates in one model pass while pruning. The deadline is checked between passes."""
ASCENT_STEPS = 16
ASCENT_STEP = 0.15
"""The step of gradient ascent, as a fraction of a feature's range."""
SHARES = (0.0, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.4, 0.7, 1.0)
"""The line-search ladder for shrinking numeric changes, in fractions of the change."""
LEAST_MEANING = 1e-6
"""The floor of a word's squared weight, for when the class means give no reason to change it."""

# Formulas and `holds` rules.
SETTLING_SWEEPS = 2
"""How often each column in turn may move on. One's move may make room for an earlier one's."""
SETTLING_RUNGS, SETTLING_ROUNDS = 16, 4
"""A column's move is tried at this many even rungs, and then as many again above the best, and so on."""
NUDGE = 1e-7
"""The step of a formula's finite difference, as a share of its input's scale."""
PAIR_WIDTHS = (1.0, 1.0, 1.0, 0.5, 0.25, 0.125)
"""The widths of the grids on which `sparse` tries pairs of tied columns, as shares of their ranges."""
