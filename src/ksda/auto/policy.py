"""Every number that the default chooses without looking at the data, each with its reason.

docs/benchmarks.md measures what the parts add. Change one only on seeds from 100 up.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ksda._utils.arrays import Floats, Indices, Shape
from ksda.core.kernel import KERNELS, Exponential, Kernel, Laplacian
from ksda.core.modes import Modes
from ksda.core.representations.base import Representation
from ksda.core.representations.curves import Convolutions, Derivative, IntervalQuantiles
from ksda.core.representations.images import GradientDirections
from ksda.core.representations.learned import ForestLeaves
from ksda.core.representations.scalings import ColumnStatistics, LogShares, RowRanks, Scaling
from ksda.core.representations.shapelets import Shapelets
from ksda.core.rows import Rows

# --- Telling a table from a curve from an image ---

VALUES_LOOKED_AT = 2**17  # correlations over so many are steady, and cost next to nothing
SHORTEST_CURVE, SHORTEST_SIDE = 16, 6  # fewer columns can look smooth by chance
LEAST_READINGS = 8  # for a curve that the user declares: its filters need that many
CURVE_SMOOTHNESS = 0.7  # neighbours must differ by under this share of what distant columns do
# A pixel and the one below it must differ by under this share of what the columns between do.
IMAGE_SMOOTHNESS = 0.6

# --- Representations ---

# Tables in mixed units want the first, sparse counts the second, and pixels or spectra the third.
SCALINGS = (ColumnStatistics.robust, ColumnStatistics.ranged, ColumnStatistics.original)


_WIDE = range(60, 2**62)
SMALL_CLASS_ROWS = 20  # with more, the kernels on the columns keep up


def are_amounts(rows: Rows) -> bool:
    """Whether next to nothing is negative. A detector's noise may dip below 0 here and there."""
    some = rows.X[:: len(rows) // 32 + 1]
    return bool(some.sum() > 0.98 * np.abs(some).sum())


def are_counts(rows: Rows) -> bool:
    """Whether a few amounts are far above the typical one, which is not so of logarithms."""
    some = rows.X[:: len(rows) // 32 + 1]
    return are_amounts(rows) and bool(some[some > 0].mean() > 2 * np.median(some[some > 0]))


def are_batches(rows: Rows) -> bool:
    """Whether the groups are few, large and of mixed classes, as studies or instruments are."""
    count = len(np.unique(rows.units))
    if rows.units_are_copies or count > min(len(rows) / 10, 20):
        return False
    return len(np.unique(rows.units * len(rows.class_sizes) + rows.labels)) > 1.5 * count


def has_small_classes(n_rows: int, n_classes: int) -> bool:
    return n_classes >= max(MANY_CLASSES, n_rows / SMALL_CLASS_ROWS)


def may_share_noise(rows: Rows) -> bool:
    """Whether a table's noise is likely to run across its columns, or to be all that can be pooled.

    The first is so of batches, and of many measurements. The second is so of many small classes.
    """
    is_wide = len(np.unique(rows.X[len(rows) // 2])) in _WIDE
    return are_batches(rows) or is_wide or has_small_classes(len(rows), len(rows.class_sizes))


# A spectrum's chemistry may lie as far down as its hundredth component.
WHOLE_CLASSES = Modes(100)
# More neighbours would reach into the next mode, and in more components they are found by chance.
# Each round finds purer ones: on Raman spectra of saliva, three rounds lose two points.
SMALL_MODES = Modes(50, n_neighbours=3, n_rounds=8)
# For the classes' means. A mean is far less noisy than a row, so even a weak axis should count.
ROUND_NOISE = Modes(100, is_weighed=False)
ROWS_FOR_MODES = 150  # fewer cannot fill many modes
ROWS_A_COMPONENT = 2  # with fewer, some direction would always look free of noise


@dataclass(frozen=True)
class Recipe:
    """A member to try on a block of this `structure`. A table's are tried on every X."""

    name: str
    structure: str
    # From X, the labels, a row's shape and a seed. None stands for the columns themselves.
    fit: Callable[[Floats, Indices, Shape, int], Representation] | None
    scaling: Callable[[ColumnStatistics], Scaling] = ColumnStatistics.standard
    kernel: Kernel = KERNELS["rbf"]
    width: float = 1.0  # a multiple of the σ at which typical rows have a kernel value of 1/e
    alphas: tuple[float, ...] = (0.2, 0.01)  # the best of these starts the search for the ridge
    sees_labels: bool = False  # if so, it is cross-fitted
    columns: range = range(2**62)  # how many varying columns X may have
    suits: Callable[[Rows], bool] = lambda rows: True
    is_quick: bool = False  # whether effort="quick" tries it
    follows: tuple[str, ...] = ()  # it is skipped if the recipes so named are all `OUTCLASSED`
    modes: Modes | None = None  # if given, its features are put in their shared covariance's units
    least_weight: float = 0.0  # in the stack, unless it is `OUTCLASSED`
    wants_f: bool = False  # if so, its features are weighed by the F statistic even if it trails


# A spectrum's chemistry lies in directions of little variance. So it wants a nearly linear kernel,
# and a ridge so small that a search from above would stop early: the loss is flat on the way.
_spectral = partial(Recipe, structure="curve", width=2.0, alphas=(1e-1, 1e-3, 1e-5, 1e-7))
# Thousands of random features are nonlinear already. A narrower kernel on them loses a point.
_patterns = partial(Recipe, structure="curve", width=2.0, alphas=(0.05, 0.002))
_unscaled = ColumnStatistics.centred
_gradients = partial(Recipe, structure="image", scaling=_unscaled)
_shapelets = partial(_patterns, follows=("convolutions", "interval quantiles"))
_forest = partial(
    Recipe, "forest leaves", "table", scaling=_unscaled, kernel=KERNELS["hamming"], sees_labels=True
)
_shared = partial(Recipe, scaling=_unscaled, kernel=KERNELS["exponential"], alphas=(0.03,))
_shared_in_table = partial(
    _shared,
    structure="table",
    scaling=ColumnStatistics.standard,
    alphas=(0.1,),
    columns=range(2000),  # among more, the components are mostly noise, and it gets no weight
    modes=WHOLE_CLASSES,
)
_snv = partial(Derivative.fit, order=0, window=1)

RECIPES = [
    # Ranks and shares within a row mean something only among many columns of one kind.
    Recipe("row ranks", "table", RowRanks.fit, _unscaled, columns=_WIDE),
    # Most taxa or metabolites are noise, so shares show their worth only once they are weighed.
    Recipe(
        "log shares",
        "table",
        LogShares.fit,
        _unscaled,
        columns=_WIDE,
        suits=are_counts,
        wants_f=True,
    ),
    # Among more columns than this, a few random cuts seldom find one that matters.
    _forest(
        partial(ForestLeaves.fit, n_trees=40, most_tries=32),
        alphas=(0.15, 1.5),
        columns=range(1000),
        suits=lambda rows: not are_batches(rows),
    ),
    # A batch shifts every column a little. That adds up in a distance, but seldom takes a row
    # across a tree's cut. So a forest carries over best, and is worth three times the trees. A few
    # held-out batches can rule it out, but are too noisy to rank it among close rivals.
    _forest(
        partial(ForestLeaves.fit, n_trees=120, most_tries=100),
        alphas=(0.15, 1.5),
        columns=range(10_000),
        suits=are_batches,
        least_weight=0.5,
    ),
    _shared_in_table(
        "shared covariance",
        fit=None,
        suits=lambda rows: may_share_noise(rows) and not are_counts(rows),
    ),
    _shared_in_table(
        "shared covariance, in logarithms",
        fit=LogShares.fit,
        suits=lambda rows: may_share_noise(rows) and are_counts(rows),
    ),
    # Absorbances add up. This member credits a peak itself, where a derivative credits its flanks.
    _spectral("linear", fit=None, kernel=KERNELS["linear"]),
    # Each order raises the noise, which a wider window calms.
    _spectral("first derivative", fit=partial(Derivative.fit, order=1, window=11), is_quick=True),
    _spectral("second derivative", fit=partial(Derivative.fit, order=2, window=25)),
    # 2,520 features. Half as many lose 0.3 points on signals.
    _patterns("convolutions", fit=partial(Convolutions.fit, n_sets=30)),
    _shapelets("shapelets", fit=partial(Shapelets.fit, n_sets=80)),
    _shapelets("shapelets of the slope", fit=partial(Shapelets.fit, n_sets=60, order=1)),
    _shared("shared covariance", "curve", _snv, modes=WHOLE_CLASSES),
    _shared(
        "shared covariance of modes",
        "curve",
        _snv,
        modes=SMALL_MODES,
        suits=lambda rows: len(rows) >= ROWS_FOR_MODES,
    ),
    # Some noise is added to a spectrum, and some multiplies it.
    _shared(
        "shared covariance of modes, in logarithms",
        "curve",
        LogShares.fit,
        modes=SMALL_MODES,
        suits=are_amounts,
        follows=("shared covariance of modes",),
    ),
    Recipe(
        "interval quantiles",
        "curve",
        partial(IntervalQuantiles.fit, depth=5),
        ColumnStatistics.robust,
        is_quick=True,
    ),
    # A coarse grid forgives shifts, as objects need; a fine one keeps detail, as faces do.
    _gradients("gradient directions", fit=partial(GradientDirections.fit, grid=7), is_quick=True),
    _gradients("gradient directions, coarse", fit=partial(GradientDirections.fit, grid=4)),
    _gradients("gradient directions, fine", fit=partial(GradientDirections.fit, grid=12)),
]
MOST_FEATURES = 5_040  # that a curve's or an image's recipes usually make, for the memory budget

# A loss that falls by this share is a real gain, and no accident of the rows. A structure that
# gains so much ends the search through simpler ones, and new scales earn a new search for σ and α.
CLEAR_GAIN = 0.15
# A kind of feature whose loss is this many times the least would not catch up, and gets no more
# work: no scales for the columns, and none of the recipes that follow it.
OUTCLASSED = 1.3


def screening_rows(n_rows: int, is_quick: bool) -> int:
    """The rows on which candidates are compared, before the best are solved on all of them.

    A good σ and α change little with the number of rows, and each candidate costs its cube.
    Screening on 411 of 1,000 rows cost tables no accuracy. On fewer, time series lost a little.
    """
    wanted = min(max(int(13 * n_rows**0.5), 300), 1_100) // (1 + is_quick)
    return wanted if wanted < 0.75 * n_rows else n_rows


# --- Kernels and ridges. A ridge is a multiple of the kernel's size, which is 1 if it is radial ---

NARROW = 100  # features. Manhattan distances are no matrix product, and are slow beyond this.


def rough_kernel(n_features: int) -> Exponential | Laplacian:
    """A kernel with a cusp, tried beside the RBF: the largest single gain on tables."""
    return Laplacian() if n_features <= NARROW else Exponential()


WIDTH_STEPS = range(-4, 5)  # the doublings of σ that a search may reach
STARTING_ALPHA = 0.2  # typical of noisy tables
ALPHA_RANGE = (1e-7, 1e3)  # from nearly interpolating to nearly constant
ALPHA_STEPS = (8.0, 3.0)  # factors: from scratch, and from a ridge that is already near the best
STEP_GAIN = 0.002  # a step that gains less ends a search, since the loss has gone flat
TIE = 1e-4  # losses closer than this share count as equal, however they were rounded

# --- Scales that are learned from the labels ---

COLUMNS_FOR_F = 60  # among fewer, the steps below find those that matter just as well
F_FLOOR = 0.1  # of the median variance, so that a feature that barely varies cannot win by chance
LEARNING_STEPS = (4, 4, 6)  # between checks on held-out rows, which cost more than a step
FIRST_STRIDE = 0.6  # in the logarithm of a scale
SCALE_SPREAD = 2.0  # the prior's standard deviation, in those logarithms
# The ridge starts at the first. Below the second, easy classes would be fitted by chance features.
LEARNING_ALPHA, LEAST_LEARNING_ALPHA = 0.3, 0.1
LEARNING_GAIN = 0.03  # a stage that gains less ends the learning. At 0.05, large tables lose.
# Features that matter only together take several steps to show among many others. So all steps
# run if the loss is above this share of guessing's, and there are this many features.
NEAR_CHANCE, COLUMNS_TO_HIDE_IN = 0.9, 20


def learning_rows(n_rows: int, n_scales: int) -> int:
    """The most rows that a fold learns from, since a step costs their cube.

    Up to 1,000 rows, more gained nothing. But narrow kernels on many rows need exact scales.
    """
    return max(450, 15 * n_scales, n_rows // 3)


# --- Stacking and calibration ---

# From so many classes, members are weighed by log loss. Squared error is then mostly about how
# tall a row's own score is, and hardly about whether it beats the nearest rival.
MANY_CLASSES = 10
LOGIT_PULL = 1.0  # the ridge on those weights, which spreads them over members that are alike
# The pull towards weights by each member's own loss, in rows' worth of squared error. Without it
# small tables lose 0.2 points; with nothing but it, signals lose 0.3.
STACK_PULL = 30.0
# A ridge shrinks its scores, and a wide kernel's the most. Calibration undoes that, so it should
# not count against a member: its scores are first stretched, by up to this factor.
MOST_STRETCH = 2.0
MOST_MEMBERS, MOST_COSTLY_MEMBERS = 5, 2  # on small data, and where each solve takes seconds
# Less weight is not worth a member's solve. The second is for a cross-fitted one, which is solved
# again for each fold. On large data those solves take seconds.
LEAST_WEIGHTS, LEAST_COSTLY_WEIGHTS = (0.05, 0.15), (0.3, 0.5)
# Up to this many blocks, every set of them gets a model, for samples that lack the rest. Beyond,
# there would be too many sets, so only each block alone does, and all but each.
BLOCKS_FOR_EVERY_SET = 4


def chance_gain(n_candidates: int) -> float:
    """Twice the log-likelihood that tuning gains on pure noise, which calibration discounts.

    One fixed model gains about 1.1, and the best of k about 2 log k more. Even a single candidate
    has had its σ and α searched for, so the gain is never taken to be under 5.
    """
    return max(5.0, 1.1 + 2 * math.log(n_candidates))


# Class means end the search, so they must save this share of the held-out log loss, beyond two
# standard errors. Gaussian classes save twice as much. On real tables, a smaller gain was false.
MEANS_GAIN = 0.12
ROWS_A_MEAN = 3.5  # on average. With fewer, the held-out rows are a poor guide to which is better.

# --- A rare class, of two ---

# With a 1% minority, the squared error is decided far out in the tail, and the other rows' scores
# are mostly noise: the AUC is 0.90 where LDA's is 0.98. So such a class is given more weight.
RARE_SHARE = 0.05
RARE_ROWS = range(5, 201)  # fewer are too few to lean on, and more need no help
RARE_POWER = 0.7  # of the classes' ratio. Full balance ranks no better, and costs more accuracy.

# --- Subclasses ---

ROWS_A_SUBCLASS = 10  # fewer give no stable mean
MODE_CLARITY = 0.15  # in silhouette, beyond a Gaussian's. Two Gaussian samples differ by less.
SUBCLASS_GAIN = 0.002  # in held-out log loss, beyond two standard errors: below it none shows

# --- The named criteria ---

CV_FOLDS, CV_ROWS = 5, 1_000  # each fold refits every width, so more rows would take minutes
CV_WIDTHS = (1.0, 2.0, 0.5, 4.0, 0.25, 8.0, 0.125)  # times σ0, the nearest first to win a tie

# --- Sizes ---

FEW_ROWS = 2_500  # up to this, several n×n matrices may be held at once
FEW_VALUES = 2**23  # up to this, the rows may be held under several scalings at once
# Smaller fits spend their time in Python, where threads only get in each other's way.
ROWS_WORTH_THREADS, VALUES_WORTH_THREADS = 200, 40_000
EXACT_ROWS = 10_000  # a factorisation then takes seconds, and 1.6 GB
FLOAT32_ROWS = 400  # below this, the final solves take no time even in float64
TUNING_ROWS = (200, 1_000, 2_000)  # least, usual, most: each candidate costs their cube
CALIBRATION_ROWS = 5_000  # enough to know a confidence to within 0.01
LEAST_FRESH_ROWS = 1_000  # with fewer set aside for it, calibration would suffer
NEIGHBOUR_ROWS = 10_000  # KNDA's search for neighbours is quadratic, so it samples beyond this

# --- Novelty, and one class ---

# Beside the columns themselves. On spectra these add 5 points of AUC. A classifier takes only the
# quick one, which brings most of that.
_by_name = {recipe.name: recipe for recipe in RECIPES}
VIEWS = [
    Recipe("SNV", "curve", partial(Derivative.fit, order=0, window=3), _unscaled),
    # The quantiles are for signals whose shapes come sooner or later. Those gain 2 points, and
    # spectra lose 0.3.
    *(_by_name[name] for name in ("first derivative", "second derivative", "interval quantiles")),
    _by_name["gradient directions"],
]
QUICK_VIEWS = [_by_name["first derivative"]]
VIEW_ROWS = 200  # a classifier finds a view's scales from so many


def span_rows(n_rows: int) -> int:
    """The most rows in the span of one of a classifier's classes.

    A new row costs their square, which must stay small beside the cost of its projection.
    """
    return max(128, n_rows // 10)


# --- Landmarks ---

LANDMARKS = (100, 2_000, 10_000)  # least, most for one direct pass, most
LANDMARKS_A_ROOT_ROW = 40  # about √n landmarks keep the exact solver's rate of learning
CANDIDATES_A_LANDMARK = 3  # to choose the hardest rows among
PROBE_ROWS = 800  # their Gram matrix shows how landmarks crowd, and factorises at once
KEPT_BYTES = 3e9  # of kernel blocks, since recomputing them at each step is far slower
CARD_LANDMARKS = 20_000  # the most on a card: their two factors then take 3 GB
CARD_KEPT_SHARE = 0.7  # of a card's budget for kernel blocks, which leaves room for those factors
CHEAP_DIRECT_PASS = 1e11  # multiplications that take seconds, whatever the landmarks

# --- Local members, and the global one beside them ---

LOCAL_ROWS = (1_200, 2_500)  # narrow and wide: where cells get cheaper than the exact solver
LOCAL_VALUES = 1e8  # of X and its scores, which the local solver holds in memory
CELL_ROWS = 1_000  # for the same cost, more trees of such cells do as well as larger cells
TREES = 6  # in all. Twice as many lower the loss by about 1%.
TRIAL_CELLS = (12, 300)  # how many, and their rows: a candidate costs about one real cell
LOCAL_SCALINGS = (6, 3)  # the most to try: normally, and when quick
LOCAL_ALPHA, LEAST_LOCAL_ALPHA = 0.3, 1e-3  # float32 can solve a cell down to the least
FIRST_LANDMARKS = 500  # enough to show whether a global member is wanted
LANDMARKS_A_FEATURE = 1.25  # fewer landmarks than features cannot follow even a linear boundary
LANDMARK_GROWTH = 3  # the steps before the last then cost little beside it
GROWN_VALUES = 2.4e8  # of the kernel on landmarks, beside local members: a gigabyte
CROSS_FITTED_SHARE = 0.55  # of those landmarks, for a member that is solved again for each fold
# A global member of this weight gets more landmarks, while they lower the loss by this share.
WEIGHT_TO_GROW, LANDMARK_GAIN = 0.15, 0.01
WEIGHT_TO_LEAP = 0.5  # one that leads already goes straight to the most
LOSS_TO_GROW = 0.003  # below it the calibration rows hold too few errors to show a gain
NEGLIGIBLE_GAIN = 0.003  # a member that lowers the loss by less is not worth its predictions
