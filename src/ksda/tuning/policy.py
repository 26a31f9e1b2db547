"""Every choice that the default makes without looking at the data, each with its reason.

docs/benchmarks.md measures what the parts add. Change one only on seeds from 100 up.
"""

from collections.abc import Callable

from ksda._utils.arrays import Floats
from ksda.representations.base import Representation
from ksda.representations.scalings import ColumnStatistics
from ksda.solvers.base import Limits

# --- Representations ---

# Tables in mixed units want the first, sparse counts the second, and pixels or spectra the third.
SCALINGS = (ColumnStatistics.robust, ColumnStatistics.ranged, ColumnStatistics.original)
# Each is fitted on the tuning rows, standardised, and tried with an RBF kernel.
REPRESENTATIONS: list[Callable[[Floats], Representation]] = []

# --- Kernels ---

# A rough kernel beside the RBF is the largest single gain on tables. Manhattan distances have no
# matrix-product form, so beyond this many features it is the exponential and not the Laplacian.
WIDEST_FOR_LAPLACIAN = 100
# The RBF's width is doubled or halved at most this often, while a step gains this share.
WIDTH_STEPS, WIDTH_GAIN = 4, 0.005
# All the rows can follow a narrower kernel than a sample of them can. So a sample's choice is
# narrowed by this factor, if that costs it less than this share.
NARROWER, NARROWER_LOSS = 0.7, 0.03

# --- Ridges, as multiples of the kernel's scale ---

STARTING_ALPHA = 0.2  # typical of noisy tables
ALPHA_RANGE = (1e-7, 1e3)  # from nearly interpolating to nearly constant
ALPHA_STEPS = (8.0, 3.0)  # from scratch, and after a change of width
ALPHA_GAIN = 0.002  # a step that gains less ends the walk: the curve has gone flat
TIE = 1e-4  # losses closer than this share count as equal, however they were rounded
# Ranking candidates needs few digits. float32 keeps them while α is at least this for each row,
# and saves time from this many rows.
FLOAT32_ALPHA, FLOAT32_ROWS = 5e-7, 200

# --- Learned scales ---

LEARNING_ROUNDS = (2, 3, 6)  # between checks on held-out rows, which cost more than a round
LEARNING_ALPHA = 0.1  # smooth enough for the gradients to mean something
LEARNING_GAIN = 0.03  # a stage that gains less ends the learning
# A gain this large earns a new search for σ and α. On a sample, later stages need it too: they
# drop weak features that the full data can use.
CLEAR_GAIN = 0.15

# --- The ensemble ---

LEAST_WEIGHT = 0.1  # of the best member's; less is not worth its cost at prediction
# On many rows learned scales cost a fit for each fold, so they must hold this much of the weight.
LEAST_LEARNED_WEIGHT = 0.5
# Twice the log-likelihood that a tuned model gains on pure noise. Calibration discounts it.
LUCK = 5.0

# --- Subclasses ---

ROWS_A_SUBCLASS = 10  # fewer give no stable mean
SUBCLASS_GAIN = 0.002  # in held-out log loss, beyond two standard errors: below it none shows

# --- Sizes ---

LIMITS = Limits(
    exact_rows=10_000,  # a factorisation then takes seconds, and 1.6 GB
    tuning_rows=(200, 1_000, 2_000),  # least, usual, most: each candidate costs their cube
    calibration_rows=5_000,  # enough to know a confidence to within 0.01
    landmarks=(100, 2_000, 10_000),  # least, most for one direct pass, most
    landmarks_a_root_row=40,  # about √n landmarks keep the exact solver's rate of learning
    kept_bytes=3e9,  # of kernel blocks, since recomputing them at each step is far slower
    cheap_direct_pass=1e11,  # multiplications that take seconds, whatever the landmarks
    members=(5, 2, 1),  # on small data, on large, and with landmarks: each costs a whole solve
)
