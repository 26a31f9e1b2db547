"""One table gives one model, whether it comes as a file, as a frame or as an array."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings, strategies as st

import ksda
from ksda.inputs.files.new_rows import read_new_rows
from ksda.inputs.files.reading import read_dataset
from ksda.inputs.files.roles import Roles
from ksda.inputs.sheet import Hints

# Each makes a column from a random generator and the rows' class numbers.
NUMBERS = {
    "float": lambda random, y: (y + random.normal(size=len(y))).round(3),
    "integer": lambda random, y: y + random.integers(-3, 4, len(y)),
    "boolean": lambda random, y: random.random(len(y)) < 0.3 + 0.2 * y,
    "constant": lambda random, y: np.full(len(y), 0.1),
}
TEXTS = {
    "text": lambda random, y: np.array(["AA", "Aa", "a, b", "é"])[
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


def fit(X, y):
    """Nothing is tuned, so that the examples are quick and no near tie can fall differently."""
    return ksda.KDA(kernel="rbf", sigma=2.0, alpha=0.1, feature_scaling="standard").fit(X, y)


def check_one_model(kinds, n_rows, seed, folder):
    table, labels = make_table(kinds, n_rows + N_NEW, seed)
    frame, new, y = table[:n_rows], table[n_rows:], labels[:n_rows]
    frame.assign(label=y).to_csv(path := folder / "train.csv", index=False)
    new.assign(label=labels[n_rows:]).to_csv(new_path := folder / "new.csv", index=False)
    if all(kind in NO_FEATURES for kind, _ in kinds):
        with pytest.raises(ValueError, match="no feature columns"):
            ksda.read(path)
        return

    public, internal = ksda.read(path), read_dataset(path, Roles())
    used = [name for name in frame if name[2:] not in NO_FEATURES]
    assert list(public.X) == used
    assert public.y.tolist() == y.tolist()
    if public.X.nunique().max() == 1:  # nothing could be learned from it
        return
    reread = pd.read_csv(path).drop(columns="label")
    models = [fit(X, given) for X, given in [(internal, internal.y), (frame, y), (reread, y)]]
    expected, expected_new = (models[0].predict_proba(rows) for rows in (frame, new))
    for model in models:
        assert model._schema.encoding.features == internal.schema.encoding.features
        np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-6)
        np.testing.assert_allclose(model.predict_proba(public.X), expected, atol=1e-6)
        (from_file,) = read_new_rows({"new": new_path}, model._schema, Hints(), None)
        for rows in (new, from_file):
            np.testing.assert_allclose(model.predict_proba(rows), expected_new, atol=1e-6)

    model = fit(public.X, public.y)
    assert model._schema.encoding.features == internal.schema.encoding.features
    np.testing.assert_allclose(model.predict_proba(public.X), expected, atol=1e-6)
    if all(kind != "limits" for kind, _ in kinds):  # `read` has made those cells plain numbers
        np.testing.assert_allclose(model.predict_proba(new[used]), expected_new, atol=1e-6)
    if not any(kind in TEXTS for kind, _ in kinds):
        array, new_array = (rows[used].to_numpy(float) for rows in (frame, new))
        for each in (fit(array, y), models[0]):
            np.testing.assert_allclose(each.predict_proba(array), expected, atol=1e-6)
            np.testing.assert_allclose(each.predict_proba(new_array), expected_new, atol=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(list(KINDS)), st.booleans()), min_size=1, max_size=6),
    st.integers(20, 50),
    st.integers(0, 999),
)
@example([("text", True), ("category", False)], 30, 0)
@example([("sample_id", False), ("float", True), ("tube", False)], 30, 1)
@example([("boolean", True), ("limits", True), ("date", True), ("empty", False)], 30, 2)
def test_any_mix_of_columns_gives_one_model(kinds, n_rows, seed):
    with tempfile.TemporaryDirectory() as folder:
        check_one_model(kinds, n_rows, seed, Path(folder))
