"""Kernel discriminant analysis: with subclasses, without them, and by neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ksda._utils.signatures import plain_signature
from ksda.auto.nonparametric_route import nonparametric_routes
from ksda.auto.routes import Routes
from ksda.estimators.kernel_base import KernelDiscriminant


@plain_signature
@dataclass(eq=False, repr=False)
class KSDA(KernelDiscriminant):
    """Kernel subclass discriminant analysis: a nonlinear classifier and projection.

    With no arguments it chooses representations, kernels and ridges from raw tables, curves or
    images. A value that you give is never tuned.

    Parameters
    ----------
    n_components : int, optional
        Axes to keep; all by default. Prediction uses only those kept. At most one fewer than the
        subclasses exist, and asking for more warns.
    structure : {"auto", "table", "curve", "image"}
        What a row is. "auto" tells from X, but means "table" if you name a `criterion`, `kernel`,
        `sigma` or `feature_scaling`; "curve" and "image" are then errors.
    sample_shape : tuple, optional
        (length,) or (channels, length) for curves; (height, width) or (height, width, colours)
        for images. Needed only if X is flat and its shape is not found.
    embedding : str or path, optional
        For photographs: a pretrained network, whose features are used in place of the pixels.
        "dinov2", a model hub's name or a folder. It needs the `photos` extra.
    normalize : {None, "total", "clr"}
        For counts and intensities: take the logarithms of each row's shares of its total, and with
        "clr" centre those on the row's mean. Each block has its own total.
    effort : {"normal", "quick"}
        "quick" tries few candidates and keeps one, for use inside your own loops. It is less
        accurate, most of all where few columns matter.
    criterion : {"auto", "homoscedastic", "fisher", "bregman", "cv"}
        "auto" stacks a few kernels, chosen by exact leave-one-out. A named criterion alone
        picks `sigma` and the subclasses, for an RBF kernel on unscaled features unless
        `kernel` or `feature_scaling` says otherwise.
    kernel : {"auto", "rbf", "exponential", "laplacian", "hamming", "linear", "precomputed"}
        Or a callable that takes two matrices and returns a value for each pair of rows.
    sigma : "auto" or float
        The width of a radial kernel, in the units of the scaled features: add
        `feature_scaling="none"` to use your own. A number makes `kernel="auto"` mean "rbf".
        Kernels without a width ignore it.
    alpha : "auto" or float
        The ridge added to the Gram matrix.
    n_subclasses : "auto", int, or one int for each class
        "auto" searches under a named `criterion`, or if you set `n_components`, `classifier`,
        `kernel`, `sigma` or `feature_scaling`. Otherwise more add no accuracy, so it means 1
        unless the leading member shows clear modes, which then get axes of their own.
        A number is capped, with a warning, at half of a class's rows and at its distinct rows.
    feature_scaling : {"auto", "none", "standard", "learned"}
        "auto" tries several. It means "standard" for the linear kernel, and "none" for a callable
        or a precomputed one.
    classifier : str or classifier
        The rule in the subspace: "auto" for calibrated probabilities, "nearest_mean",
        "nearest_neighbor", "smooth_nearest_neighbor" or "linear_svm". Or any scikit-learn
        classifier.
    priors : None, "uniform", or one number for each class
        A dictionary of every label, or a list in the order of `classes_`, of positive numbers whose
        ratios matter. None uses the class frequencies. They weigh the between-class scatter, the
        default probabilities and the linear SVM's rows; other classifiers see only the axes.
    level : float, default 0.95
        The share of ordinary rows that stay within `novelty_threshold_`. It changes no prediction,
        and changing it needs no refit.
    solver : {"auto", "exact", "local", "nystrom"}
        "auto" is exact up to a thousand rows or two, local while they fit in `max_memory`, and
        Nyström beyond. With settings of your own it is exact up to 10,000 rows, then Nyström.
    n_landmarks : "auto" or int
        The rows that a Nyström solution is built from. More are slower and more accurate. A number
        selects that solver, unless `solver="exact"`.
    max_memory : "auto", bytes, or a size such as "4GB"
        What a fit may allocate. "auto" is half of the machine's or the container's memory.
    n_jobs : int, optional
        Threads, or -1 for all cores. By default as many as BLAS may use, but one when your own
        kernel or classifier is called.
    device : "cpu", "cuda", or a card such as "cuda:1"
        Where the exact and Nyström solvers, prediction and `embedding` run. A card needs the `gpu`
        extra, and spends its memory on the exact solver or on more landmarks. A fitted model is
        saved and pickled with "cpu", so that it opens anywhere; `set_params` moves it again.
    random_state : int, generator or None
        Seeds the subsamples and folds.
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    structure_, sample_shape_, sample_columns_
        What a row was taken to be, and the places of the columns that form that shape.
    members_ : dict of arrays
        Each member's representation, kernel, sigma, alpha, weight and block, the heaviest first.
    kernel_, sigma_, alpha_, feature_scales_
        Those of the leading member. `sigma_` is None for a kernel without a width. There is a scale
        for each column, and all are 1 if the member's features are not tied to columns.
    solver_, n_landmarks_
        The solver that ran, and its landmarks: all the rows for an exact or a local member.
    n_subclasses_ : array of shape (n_classes,)
        One count for each class.
    subclass_labels_ : array of shape (n_rows,)
        Each training row's subclass, numbered across all classes.
    explained_variance_ratio_ : array of shape (n_axes,)
        Each axis's share of the discriminant eigenvalues.
    feature_importances_ : array of shape (n_features,)
        Shares that sum to 1, computed when first read.
    axis_importances_ : array of shape (n_features, n_axes)
        Each column sums to 1.
    held_out_embedding_ : array of shape (n_rows, n_axes)
        Where each training row projects when it is left out. Plot this rather than
        `transform` of the training rows, on which even random labels can be pulled apart.
    novelty_threshold_ : float
        The `novelty_score` that the share `level` of new, ordinary rows stay within.
    tuning_results_ : dict of arrays
        What was tried, ready for `pandas.DataFrame`.

    Examples
    --------
    >>> from ksda import KSDA
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> KSDA().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    n_subclasses: int | Sequence[int] | str = field(default="auto", kw_only=True)


class KDA(KernelDiscriminant):
    """Kernel discriminant analysis: `KSDA` with one subclass a class.

    Parameters
    ----------
    n_components : int, optional
        Axes to keep. By default all are kept, which is one fewer than the classes.
    structure, sample_shape, embedding, normalize, effort
        As for `KSDA`.
    criterion, kernel, sigma, alpha, feature_scaling
        As for `KSDA`.
    classifier, priors, level, solver, n_landmarks, max_memory, n_jobs, random_state, verbose
        As for `KSDA`.
    device
        As for `KSDA`.

    Attributes
    ----------
    classes_, members_, held_out_embedding_, feature_importances_
        These and the others are as for `KSDA`.

    Examples
    --------
    >>> from ksda import KDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> KDA().fit(X, y).transform(X).shape
    (150, 2)
    """


@plain_signature
@dataclass(eq=False, repr=False)
class KNDA(KernelDiscriminant):
    """Kernel nonparametric discriminant analysis: `NDA` in a kernel's feature space.

    It uses one kernel. Beyond 2,000 rows it uses landmarks, and beyond 10,000 it learns from a
    sample. It is solved on the processor, whatever the `device`.

    Parameters
    ----------
    n_components : int, optional
        Axes to keep; by default up to 100.
    n_neighbors : int, default 5
        That many rows of each other class give a row its local mean.
    structure, sample_shape, embedding, normalize, effort
        As for `KSDA`.
    criterion, kernel, sigma, alpha, feature_scaling
        As for `KSDA`.
    classifier, priors, level, solver, n_landmarks, max_memory, n_jobs, random_state, verbose
        As for `KSDA`.
    device
        As for `KSDA`.

    Attributes
    ----------
    classes_, members_, held_out_embedding_, feature_importances_
        These and the others are as for `KSDA`.

    Examples
    --------
    >>> from ksda import KNDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> KNDA(n_components=3).fit(X, y).transform(X).shape
    (150, 3)
    """

    n_neighbors: int = field(default=5, kw_only=True)

    _solvers: ClassVar[Routes] = dict.fromkeys(("exact", "nystrom"), nonparametric_routes)
