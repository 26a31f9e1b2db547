"""Every choice that the default makes without looking at the data, each with its reason.

docs/benchmarks.md measures what the parts add. Change one only on seeds from 100 up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ksda.representations.base import Examples, Representation
from ksda.representations.convolutions import Convolutions
from ksda.representations.curves import Derivative
from ksda.representations.forest import ForestLeaves
from ksda.representations.images import GradientDirections
from ksda.representations.quantiles import IntervalQuantiles
from ksda.representations.ranks import ColumnRanks, RowRanks
from ksda.representations.scalings import ColumnStatistics, Scaling
from ksda.solvers.base import Limits

# --- Representations ---

# Tables in mixed units want the first, sparse counts the second, and pixels or spectra the third.
SCALINGS = (ColumnStatistics.robust, ColumnStatistics.ranged, ColumnStatistics.original)


@dataclass(frozen=True)
class Recipe:
    """A member to try for a structure. A table's are tried on curves and images too.

    `width` is a multiple of the σ at which typical rows have a kernel value of 1/e. The best of
    `alphas`, as multiples of the kernel's scale, starts the search.

    With `join`, the representation uses the labels: it is fitted once
    without each fold, and those are joined for prediction. `columns` counts the varying ones.
    """

    name: str
    structure: str
    fit: Callable[[Examples], Representation | None]  # None for the columns themselves
    scaling: Callable[[ColumnStatistics], Scaling] = ColumnStatistics.standard
    kernel: str = "rbf"
    width: float = 1.0
    alphas: tuple[float, ...] = (0.2, 0.01)
    contends: float = 0.15  # it is tuned finely if its loss is within this share of the best
    join: Callable[[Any], Representation] | None = None
    columns: range = range(2**62)
    is_quick: bool = False  # whether effort="quick" tries it


# A spectrum's chemistry lies in directions of little variance. So it wants a nearly linear kernel,
# and a ridge that a walk from above would not reach: the loss is flat on the way.
_spectral = partial(Recipe, structure="curve", width=2.0, alphas=(1e-1, 1e-3, 1e-5, 1e-7))
_as_they_are = ColumnStatistics.centred
# On a table most members come close to the best, so tuning them all would gain little for its time.
_ranks = partial(Recipe, structure="table", scaling=_as_they_are, contends=-0.03)

RECIPES = [
    _ranks("column ranks", fit=ColumnRanks.fit, width=2.8),
    # Ranks within a row mean something only among many columns of one kind.
    _ranks("row ranks", fit=RowRanks.fit, columns=range(60, 2**62)),
    # Among more columns than this, a few random cuts seldom find one that matters.
    Recipe(
        "forest leaves",
        "table",
        partial(ForestLeaves.fit, n_trees=40, most_tries=32),
        _as_they_are,
        "hamming",
        alphas=(0.15, 1.5),
        join=ForestLeaves.joined,
        columns=range(1000),
    ),
    _spectral("linear", fit=lambda _: None, kernel="linear"),  # absorbances add up
    _spectral("SNV", fit=partial(Derivative.fit, order=0, window=3), scaling=_as_they_are),
    # Narrow windows keep sharp peaks, and wide ones calm the noise, which each order raises.
    _spectral("first derivative, narrow", fit=partial(Derivative.fit, order=1, window=5)),
    _spectral("first derivative", fit=partial(Derivative.fit, order=1, window=11), is_quick=True),
    _spectral("second derivative", fit=partial(Derivative.fit, order=2, window=25)),
    # 2,520 features. Half as many lose 0.3 points on signals.
    Recipe("convolutions", "curve", partial(Convolutions.fit, n_sets=30)),
    Recipe(
        "interval quantiles",
        "curve",
        partial(IntervalQuantiles.fit, depth=5),
        ColumnStatistics.robust,
        is_quick=True,
    ),
    # A coarse grid forgives shifts, as objects need; a fine one keeps detail, as faces do.
    Recipe(
        "gradient directions",
        "image",
        partial(GradientDirections.fit, grid=7),
        _as_they_are,
        is_quick=True,
    ),
    Recipe(
        "gradient directions, coarse",
        "image",
        partial(GradientDirections.fit, grid=4),
        _as_they_are,
    ),
    Recipe(
        "gradient directions, fine", "image", partial(GradientDirections.fit, grid=12), _as_they_are
    ),
]

# A structure whose recipes lower the loss by this share is real, so simpler ones are not tried.
STRUCTURE_GAIN = 0.15

# --- The race ---

RACING_ROWS, RACERS_A_ROOT_ROW = (300, 1_100), 13  # 411 of 1,000 rows cost tables no accuracy


def racing_rows(n_rows: int, is_quick: bool) -> int:
    """A good σ and α change little with the rows, and each candidate costs their cube."""
    least, most = RACING_ROWS
    wanted = min(max(int(RACERS_A_ROOT_ROW * n_rows**0.5), least), most) // (1 + is_quick)
    return wanted if wanted < 0.75 * n_rows else n_rows


# --- Kernels ---

# A rough kernel beside the RBF is the largest single gain on tables. Manhattan distances have no
# matrix-product form, so beyond this many features it is the exponential and not the Laplacian.
WIDEST_FOR_LAPLACIAN = 100
KERNELS = {True: ("rbf", "laplacian"), False: ("rbf", "exponential")}  # by whether X is so narrow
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

# --- Learned scales ---

COLUMNS_FOR_F = 60  # among fewer, the rounds below find those that matter just as well
LEARNING_ROUNDS = (2, 3, 6)  # between checks on held-out rows, which cost more than a round
LEARNING_ALPHA = 0.1  # smooth enough for the gradients to mean something
LEARNING_GAIN = 0.03  # a stage that gains less ends the learning
# Features that matter only together take several rounds to show among many others. So all rounds
# run if the loss is above this share of guessing's, and there are this many features.
NEAR_CHANCE, COLUMNS_TO_HIDE_IN = 0.9, 20
MOST_INHERITED_ALPHA = 3.0  # a ridge that gave up on the old scales would hide the new ones' gain
# A gain this large earns a new search for σ and α. On a sample, later stages need it too: they
# drop weak features that the full data can use.
CLEAR_GAIN = 0.15

# --- The ensemble ---

# The pull towards weights by each member's own loss, in rows' worth of squared error. Without it
# small tables lose 0.2 points; with nothing but it, signals lose 0.3.
STACK_PULL = 30.0
LEAST_WEIGHT = 0.05  # less is not worth its cost at prediction
# On large data a further member costs a solve, and one that saw the labels a solve for each fold.
LEAST_COSTLY_WEIGHTS = (0.3, 0.5)
# Twice the log-likelihood that a tuned model gains on pure noise, which calibration discounts. The
# best of k tries gains about 2 log k more than one does, and one about this much.
LUCK_OF_ONE = 1.1
LUCK = 5.0  # the least, since even one member's σ and α are searched for

# --- Local members and landmarks ---

PILOT_CELLS = (12, 300)  # how many, and their rows: a candidate costs about one real cell
LOCAL_SCALINGS = (6, 3)  # the most to try: normally, and when quick
LOCAL_ALPHA, LEAST_LOCAL_ALPHA = 0.3, 1e-3  # float32 can solve a cell down to the least
LOCAL_STEPS = ((1.0, 3.0), (2.0, 1.0), (1.0, 2.0))  # factors for the width and the ridge, by walk
LEAST_LOCAL_WEIGHT = 0.3  # a second member takes half of the first one's trees
# A global member of this weight gets more landmarks, while they lower the loss by this share.
WEIGHT_TO_GROW, LANDMARK_GAIN = 0.15, 0.015
LOSS_TO_GROW = 0.003  # below it the calibration rows hold too few errors to show a gain
LANDMARKS_A_FEATURE = 1.25  # to start with
NEGLIGIBLE_GAIN = 0.003  # a member that lowers the loss by less is not worth its predictions

# --- Subclasses ---

ROWS_A_SUBCLASS = 10  # fewer give no stable mean
SUBCLASS_GAIN = 0.002  # in held-out log loss, beyond two standard errors: below it none shows

# --- Sizes ---

LIMITS = Limits(
    exact_rows=10_000,  # a factorisation then takes seconds, and 1.6 GB
    float32_rows=400,  # below this, the final solves take no time even in float64
    tuning_rows=(200, 1_000, 2_000),  # least, usual, most: each candidate costs their cube
    calibration_rows=5_000,  # enough to know a confidence to within 0.01
    landmarks=(100, 2_000, 10_000),  # least, most for one direct pass, most
    landmarks_a_root_row=40,  # about √n landmarks keep the exact solver's rate of learning
    kept_bytes=3e9,  # of kernel blocks, since recomputing them at each step is far slower
    cheap_direct_pass=1e11,  # multiplications that take seconds, whatever the landmarks
    members=(5, 2, 1),  # on small data, on large, and for a table with landmarks
    features=5_040,  # the most that a curve's or an image's recipes usually make
    local_rows=(1_200, 2_500),  # narrow and wide: where cells get cheaper than the exact solver
    narrow_features=WIDEST_FOR_LAPLACIAN,
    local_values=1e8,  # of X and its scores, which the local solver holds in memory
    cell_rows=1_000,  # for the same cost, more trees of such cells do as well as larger cells
    trees=6,  # in all. Twice as many lower the loss by about 1%.
    first_landmarks=500,  # enough to show whether a global member is wanted
    landmark_growth=3,  # the steps before the last then cost little beside it
    grown_values=2.4e8,  # of the kernel on landmarks, beside local members: a gigabyte
    blind_share=0.55,  # of those landmarks, for a member that is solved again for each fold
)
