import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from scipy.spatial.distance import pdist

from ksda import KDA, KSDA, criteria, plots
from ksda.report.canvas import MOST_IN_LEGEND, look, short_names
from ksda.report.scatter import scatter_classes
from tests.samples import blobs, xor


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_scores_shows_held_out_rows_with_class_and_subclass_ellipses():
    X, y = blobs()
    model, given = KSDA(n_subclasses=[1, 2, 1]).fit(X, y), pyplot.subplots()[1]
    assert plots.scores(model, y, axes=(0, 2), ax=given) is given
    np.testing.assert_allclose(
        given.collections[1].get_offsets(), model.held_out_embedding_[y == 1][:, [0, 2]]
    )
    assert sorted(patch.get_linestyle() for patch in given.patches) == ["-"] * 3 + ["--"] * 2
    with pytest.raises(ValueError, match="same order"):
        plots.scores(model, y[::-1])


def test_one_axis_gets_a_strip_for_each_class():
    X, y = blobs(n_classes=2)
    assert [tick.get_text() for tick in plots.scores(KDA().fit(X, y), y).get_yticklabels()] == [
        "0",
        "1",
    ]


def test_a_hundred_classes_all_look_different():
    assert len({tuple(look(index).values()) for index in range(100)}) == 100


# Machado, Oliveira and Fernandes' (2009) maps of linear RGB, for either kind of red-green blindness
PROTAN = [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]]
DEUTAN = [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]]


@pytest.mark.parametrize("vision", [np.eye(3), PROTAN, DEUTAN], ids=["usual", "protan", "deutan"])
def test_the_colours_of_a_legend_lie_apart_in_cielab(vision):
    colours = [to_rgb(look(index)["color"]) for index in range(MOST_IN_LEGEND)]
    linear = ((np.array(colours) + 0.055) / 1.055) ** 2.4
    to_xyz = [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]
    x, y, z = np.cbrt(to_xyz @ (vision @ linear.T).clip(0, 1))
    assert pdist(np.c_[116 * y, 500 * (x - y), 200 * (y - z)]).min() > 15


def test_shortened_names_stay_apart_and_wide_letters_count_double():
    assert len(set(short_names(f"{'a' * 20}{middle}{'z' * 20}" for middle in "12"))) == 2
    assert len(short_names(["腫瘍" * 20])[0]) <= 13


@pytest.mark.parametrize(
    ("pattern", "parts", "last"),
    [
        ("Lactobacillus strain {} (dairy isolate)", range(11), "Lactobacillus strain 10…"),
        ("Invasive ductal carcinoma, grade {}, untreated", "12", "Invasive ductal…grade 2…"),
        ("Peripheral blood T cells, CD4{} and resting", "-+", "Peripheral blood T…CD4+…"),
        ("a{}b", [" ", "  "], "a b'"),
    ],
)
def test_shortened_names_keep_the_part_that_differs(pattern, parts, last):
    assert short_names(map(pattern.format, parts))[-1] == last


def test_names_that_differ_in_two_places_keep_both():
    names = [
        f"{a} of the left kidney, stage {b}, untreated" for a in ("Cyst", "Mass") for b in "12"
    ]
    assert short_names(names)[1::2] == ["Cyst of the…stage 2…", "Mass of the…stage 2…"]


def test_two_long_axis_titles_keep_the_part_that_differs():
    (X, y), ax = xor(n_noise=0), pyplot.subplots()[1]
    names = [f"original_wavelet_LLH_glszm_{scan}_LargeAreaEmphasis" for scan in ("T1", "ADC")]
    frame = pd.DataFrame(X, columns=names)
    scatter_classes(ax, X, y, [0, 1], names)
    for each in (ax, plots.decision_regions(KDA().fit(frame, y), frame, y)):
        assert ("_T1" in each.get_xlabel(), "_ADC" in each.get_ylabel()) == (True, True)


def test_criterion_curves_hold_the_criterion():
    X, y = blobs()
    sigmas, values = plots.criterion(X, y, name="bregman").lines[2].get_data()
    assert values[9] == pytest.approx(criteria.bregman(X, y, sigmas[9], 3)[0])


def test_importances_are_named_and_sorted():
    X, y = xor(n_noise=2)
    ax = plots.importances(KDA().fit(pd.DataFrame(X, columns=list("abcd")), y), top=2)
    assert {tick.get_text() for tick in ax.get_yticklabels()} == {"a", "b"}
    assert ax.patches[0].get_width() >= ax.patches[1].get_width()


def test_confusion_counts_by_true_row_and_predicted_column():
    ax = plots.confusion(list("aaab"), list("abbb"))
    assert {text.get_position(): text.get_text() for text in ax.texts} == {
        (0, 0): "1",
        (1, 0): "2",
        (1, 1): "1",
    }


def test_calibration_compares_confidence_with_accuracy():
    ax = plots.calibration(list("aaab"), [[0.95, 0.05]] * 4)
    assert ax.lines[-1].get_xydata().tolist() == [[0.95, 0.75]]


def test_decision_regions_follow_the_model():
    X, y = xor(n_noise=0)
    model = KDA().fit(X, y)
    image = plots.decision_regions(model, X, y).images[0].get_array()
    assert (image[60, 60] == image[140, 140]).all()
    assert (image[60, 60] != image[60, 140]).any()
    with pytest.raises(ValueError, match="two features"):
        plots.decision_regions(model, np.hstack([X, X]), y)
