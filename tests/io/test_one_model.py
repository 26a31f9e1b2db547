"""The same data give one model, whether they come as a file, from `ksda.read`, or as a frame."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings, strategies as st

import ksda
from tests.commands import output_of, run
from tests.corpus import CASES, check, fitted, gives, read, stops, untuned, write
from tests.samples import blocks

# Each makes a column from a random generator and the rows' class numbers.
NUMBERS = {
    "float": lambda random, y: (y + random.normal(size=len(y))).round(3),
    "integer": lambda random, y: y + random.integers(-3, 4, len(y)),
    "boolean": lambda random, y: random.random(len(y)) < 0.3 + 0.2 * y,
    "constant": lambda random, y: np.full(len(y), 0.1),
}
TEXTS = {
    "text": lambda random, y: np.array(["AA", "AB", "a, b", "é"])[
        y + random.integers(0, 2, len(y))
    ],
    "category": lambda random, y: pd.Categorical(random.choice(["u", "v", "w"], len(y))),
    "one word": lambda random, y: ["same"] * len(y),
    "limits": lambda random, y: [f"{x:.2f}" if x > 0.4 else "<0.4" for x in random.random(len(y))],
}
NO_FEATURES = {
    "sample_id": lambda random, y: 7 * np.arange(len(y)),
    "counter": lambda random, y: 1 + np.arange(len(y)),
    "tube": lambda random, y: random.integers(10**17, 10**18, len(y)),
    "name": lambda random, y: [f"s{row}" for row in range(len(y))],
    "date": lambda random, y: pd.to_datetime(random.integers(9000, 9009, len(y)), unit="D"),
    "empty": lambda random, y: np.full(len(y), np.nan),
}
KINDS = NUMBERS | TEXTS | NO_FEATURES
N_NEW = 9


def make_table(kinds, n_rows, seed):
    """`kinds` says of each column what it holds, and whether it has gaps."""
    random, columns = np.random.default_rng(seed), {}
    y = random.permutation(np.arange(n_rows) % (2 + seed % 2))
    for letter, (kind, has_gaps) in zip("abcdefgh", kinds, strict=False):
        column = pd.Series(KINDS[kind](random, y))
        if has_gaps and kind not in ("counter", "tube"):
            column = column.mask(random.random(n_rows) < 0.15)
        columns[f"{letter} {kind}"] = column
    return pd.DataFrame(columns), np.array(["no", "yes", "maybe"])[y]


def check_one_model(kinds, n_rows, seed):
    table, labels = make_table(kinds, n_rows + N_NEW, seed)
    frame, new, y = table[:n_rows], table[n_rows:], labels[:n_rows]
    path, used = (
        write("train.csv", frame.assign(label=y)),
        [name for name in frame if name[2:] not in NO_FEATURES],
    )
    if not used:
        check(path, stops("feature"))
        return
    data = check(path, gives(y=y, names=used))
    if data.X.nunique().max() == 1:  # nothing could be learned from it
        return
    ksda.save(first := untuned().fit(frame, y), "model.ksda")
    expected, expected_new = first.transform(frame), first.transform(new)
    printed = run("transform", "model.ksda", write("new.csv", new.assign(label=labels[n_rows:])))
    found = pd.read_csv(io.StringIO(printed.stdout)).filter(like="axis_").to_numpy()
    is_withheld = np.isnan(found).all(axis=1)  # as a row of mostly gaps is
    assert (2 * new[used][is_withheld].isna().sum(axis=1) > len(used)).all()
    np.testing.assert_allclose(found[~is_withheld], expected_new[~is_withheld], atol=1e-4)
    np.testing.assert_allclose(first.transform(data.X), expected, atol=1e-6)
    reread = untuned().fit(pd.read_csv(path).drop(columns="label"), y)
    np.testing.assert_allclose(reread.transform(new), expected_new, atol=1e-6)

    model = untuned().fit(data.X, data.y)
    np.testing.assert_allclose(model.transform(data.X), expected, atol=1e-6)
    if all(kind != "limits" for kind, _ in kinds):  # `read` has made those cells plain numbers
        np.testing.assert_allclose(model.transform(new[used]), expected_new, atol=1e-6)
    if not any(kind in TEXTS for kind, _ in kinds):
        array, new_array = (rows[used].to_numpy(float) for rows in (frame, new))
        for each in (untuned().fit(array, y), first):
            np.testing.assert_allclose(each.transform(new_array), expected_new, atol=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.sampled_from(list(KINDS)), st.booleans()), min_size=1, max_size=6),
    st.integers(20, 50),
    st.integers(0, 999),
)
@example([("text", True), ("category", False)], 30, 0)
@example([("sample_id", False), ("float", True), ("tube", False)], 30, 1)
@example([("boolean", True), ("limits", True), ("date", True), ("empty", False)], 30, 2)
def test_any_mix_of_columns_gives_one_model(kinds, n_rows, seed):
    check_one_model(kinds, n_rows, seed)


def tables():
    frame, labels = make_table(
        [("float", True), ("integer", False), ("category", True), ("float", False)], 40, 0
    )
    return write("a.csv", frame.assign(label=labels)), frame, labels


def smooth_spectra():
    frame = pd.read_csv(CASES / "exports/spectra.csv").iloc[:24]
    return (
        write("a.csv", frame.rename(columns={"status": "label"})),
        frame.drop(columns="status"),
        frame.status.to_numpy(str),
    )


def noisy_spectra():
    """Neighbouring readings are so unlike that only the axis shows that these are curves."""
    labels, axis = np.repeat([*"ab"], 12), 400.0 + 2 * np.arange(60)
    values = np.random.default_rng(0).normal(size=(24, 60)) + 0.6 * np.outer(
        labels == "b", abs(axis - 460) < 15
    )
    files = {
        f"{labels[n]}/{n:02}.csv": pd.DataFrame({"wavelength (nm)": axis, "counts": values[n]})
        for n in range(24)
    }
    return write("spectra", files), pd.DataFrame(values, columns=axis), labels


def several_blocks():
    frames, labels = blocks(30)
    del frames["genes"]
    ids = [f"S{row:02}" for row in range(30)]
    return (
        [
            write(f"{name}.csv", frame.assign(sample=ids, label=labels))
            for name, frame in frames.items()
        ],
        frames,
        labels,
    )


def command_and_reading(source):
    paths = source if isinstance(source, list) else [source]
    target = "class" if paths[0].is_dir() else "label"
    found = json.loads(
        output_of(
            "fit", *paths, "--target", target, "--effort", "quick", "--json", "-o", "model.ksda"
        )
    )
    return ksda.load("model.ksda"), found, read(source, target=target)


def assert_one_model(model, other, X):
    assert other.structure_ == model.structure_
    np.testing.assert_allclose(other.predict_proba(X), model.predict_proba(X), atol=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("make", [tables, smooth_spectra, several_blocks, noisy_spectra])
def test_a_file_what_read_gives_and_a_frame_fit_one_model(make):
    source, frame, labels = make()
    model, _, data = command_and_reading(source)
    for X, y in ((data.X, data.y), (frame, labels)):
        assert_one_model(model, ksda.KSDA(effort="quick").fit(X, y), data.X)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("make", [tables, several_blocks, noisy_spectra])
def test_a_study_of_what_read_gives_is_the_commands(make):
    model, found, data = command_and_reading(make()[0])
    study = ksda.assess(data, estimator=ksda.KSDA(effort="quick"))
    assert_one_model(model, study.model, data.X)
    accuracy = study.metrics.set_index("metric").value["accuracy"]
    assert accuracy == pytest.approx(found["accuracy"])


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"ignore": "mab", "categorical": ["dose"]}, "--ignore mab --categorical dose"),
        ({"keep": "well_id", "drop_class": "spare"}, "--keep well_id --drop-class spare"),
        (
            {"classes": ["case", "control"], "below_limit": "zero"},
            "--classes case,control --below-limit zero",
        ),
    ],
)
def test_keywords_give_the_model_that_the_flags_do(keywords, flags):
    table = pd.read_csv(CASES / "typed/clean.csv")[::2].astype({"maa": object})
    table = table.assign(dose=np.arange(40) % 3, well_id=np.arange(40))
    table.loc[0, "maa"], table.loc[::6, "status"] = "<0.5", "spare"
    path = write("a.csv", table.to_csv(index=False, sep=";"))
    theirs = ksda.load(fitted(path, "--target", "status", *flags.split()))
    data = read(path, target="status", delimiter=";", header=1, **keywords)
    ours = ksda.KSDA(kernel="linear", alpha=1).fit(data.X, data.y)
    assert list(ours.feature_names_in_) == list(theirs.feature_names_in_)
    assert list(ours.classes_) == list(theirs.classes_)
    assert_one_model(theirs, ours, data.X)
