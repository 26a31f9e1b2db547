"""Several blocks, covariates and `normalize`."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import sparse

import ksda
from ksda.inputs.normalizing import Normalizing, normalized
from tests.commands import error_from, output_of, run, table_from
from tests.samples import spectra


def blocks(n_rows=60, seed=0):
    """A few telling proteins beside many genes of noise, a text column, and a spectrum."""
    random, (curves, y) = np.random.default_rng(seed), spectra(n_rows, 40, bump=0.5, seed=seed)
    protein = pd.DataFrame(random.normal(size=(n_rows, 3)) + 2 * y[:, None], columns=list("pqr"))
    genes = pd.DataFrame(random.normal(size=(n_rows, 300))).add_prefix("g")
    nir = pd.DataFrame(curves, columns=[f"{900 + 2 * n} nm" for n in range(40)])
    return {
        "genes": genes.assign(site=list("uvw") * (n_rows // 3)),
        "protein": protein,
        "nir": nir,
    }, y


X, Y = blocks()
NEW, NEW_Y = blocks(150, seed=1)


def quick(**given):
    return ksda.KDA(effort="quick", **given)


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, Y)


def test_a_small_block_is_not_drowned_and_each_has_its_own_structure(model):
    assert model.score(NEW, NEW_Y) > 0.9
    assert model.members_["block"][0] in ("protein", "nir")
    assert [block.structure for block in model._schema.blocks] == ["table", "table", "curve"]
    shares = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert list(shares.index) == [name for block in X.values() for name in block]
    assert shares[list(X["genes"])].sum() < 0.2


def test_a_missing_block_is_answered_honestly_from_the_others(model):
    with pytest.warns(UserWarning, match=r"150 row\(s\) lack the block\(s\) genes, nir"):
        assert model.score({"protein": NEW["protein"][list("rqp")]}, NEW_Y) > 0.9
    noise = {"genes": NEW["genes"]}
    with pytest.warns(UserWarning, match="lack the block"):
        chances, sets = model.predict_proba(noise), model.predict_set(noise)
    assert chances.max(axis=1).mean() < 0.65
    assert sets[np.arange(150), NEW_Y].mean() > 0.8


@pytest.mark.filterwarnings("ignore:.*lack the block")
@pytest.mark.parametrize("method", ["transform", "novelty_score", "explain"])
def test_each_row_gets_the_model_of_its_own_blocks(model, method):
    answer, some = getattr(model, method), {name: block[:3].copy() for name, block in NEW.items()}
    whole, without = answer(some), answer({name: some[name] for name in ("protein", "nir")})
    some["genes"].iloc[1] = None
    np.testing.assert_allclose(answer(some), [whole[0], without[1], whole[2]], atol=1e-6)


def test_classes_that_show_only_in_two_blocks_together_are_found():
    first, second = np.random.default_rng(0).normal(size=(2, 300, 1))
    y = (first * second > 0)[:, 0]
    fitted = quick().fit({"a": first[:150], "b": second[:150]}, y[:150])
    assert fitted.score({"a": first[150:], "b": second[150:]}, y[150:]) > 0.85
    assert fitted.feature_names_in_.tolist() == ["a: 1", "b: 1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"protein": X["protein"][:9]}, "same rows, but genes has 60, protein has 9"),
        ({"rna": X["protein"]}, "no block 'rna', only genes, protein, nir"),
        ({"protein": np.ones((60, 4))}, "'protein' has 4 columns, but the model's has 3"),
        (
            {"protein": X["protein"][::-1], "nir": X["nir"].sample(frac=1, random_state=0)},
            "different indexes",
        ),
    ],
)
def test_blocks_that_do_not_fit_are_named(model, change, message):
    with pytest.raises(ValueError, match=message):
        model.predict(X | change)


def test_a_frame_in_another_order_is_not_paired_by_position():
    with pytest.raises(ValueError, match="different indexes"):
        quick().fit(X | {"nir": X["nir"].sample(frac=1, random_state=0)}, Y)


def write(folder, given, y, prefix=""):
    ids, paths = [f"S{row}" for row in range(len(y))], []
    for seed, (name, block) in enumerate(given.items()):
        paths.append(folder / f"{prefix}{name}.csv")
        block.assign(sample=ids).sample(frac=1, random_state=seed).to_csv(paths[-1], index=False)
    age = np.random.default_rng(0).normal(50 + 10 * y, 10).round()
    sheet = pd.DataFrame(
        {"sample": ids, "status": y, "age": age, "sex": np.resize(list("ffm"), len(y))}
    )
    sheet.to_csv(folder / f"{prefix}sheet.csv", index=False)
    return [*paths, "--metadata", folder / f"{prefix}sheet.csv"]


def test_files_are_joined_by_id_and_each_block_is_reported_alone(tmp_path):
    path, flags = tmp_path / "model.ksda", ["--target", "status", "--effort", "quick", "--json"]
    found = json.loads(
        output_of("fit", *write(tmp_path, X, Y), *flags, "--covariates", "age,sex", "-o", path)
    )
    accuracy = {
        row["model"]: row["value"] for row in found["comparison"] if row["metric"] == "accuracy"
    }
    assert accuracy["genes alone"] < 0.7
    assert accuracy["covariates alone"] < 0.8 < accuracy["protein alone"]
    assert accuracy["KSDA"] > 0.85

    protein, nir, *sheet = write(
        tmp_path, {name: NEW[name] for name in ("protein", "nir")}, NEW_Y, "new_"
    )
    assert json.loads(output_of("evaluate", path, nir, protein, *sheet, "--json"))["accuracy"] > 0.9
    assert "lack the block(s) genes, nir, covariates" in run("predict", path, protein).stderr
    answers = table_from("predict", path, f"protein={protein}", nir)
    assert (answers["prediction"] == NEW_Y[answers["sample"].str[1:].astype(int)]).mean() > 0.9
    pd.read_csv(protein)[:1].to_csv(one := tmp_path / "one.csv", index=False)
    assert "lack the block(s) genes, nir. " in run("predict", path, one, *sheet).stderr
    assert "none of the model's blocks" in error_from("predict", path, sheet[1])


def test_files_that_cannot_be_joined_are_refused(tmp_path):
    table = X["protein"].assign(sample=[f"S{row}" for row in range(60)], status=Y)
    table.to_csv(first := tmp_path / "first.csv", index=False)
    for other, message in (
        (table.drop(columns="sample"), "no column of sample IDs"),
        (table.assign(sample="T" + table["sample"]), "Too few IDs"),
        (table.assign(status=1 - Y), "give different labels for the sample 'S0'"),
        (pd.concat([table, table[:1]]), "'S0' comes twice"),
    ):
        other.to_csv(second := tmp_path / "second.csv", index=False)
        assert message in error_from("fit", first, second, "--target", "status")
    table[5:].drop(columns="status").to_csv(second, index=False)
    with pytest.warns(UserWarning, match="second: lacks 5 sample"):
        data = ksda.read([first, second], target="status")
    assert data.X["second"].isna().all(axis=1).tolist() == [True] * 5 + [False] * 55


def test_covariates_may_be_columns_of_a_frame_and_are_not_normalised():
    counts = np.exp(X["protein"]).assign(age=-20.0 + np.arange(60) % 7)
    study = ksda.assess(counts, Y, estimator=quick(normalize="total"), covariates=["age"], cv=2)
    assert "covariates alone" in set(study.comparison["model"])
    assert study.importances.set_index("column")["block"]["age"] == "covariates"
    np.testing.assert_array_equal(study.model._features(counts)[:, -1], counts["age"])
    with pytest.raises(ValueError, match="covariates weight must be columns"):
        ksda.assess(counts, Y, covariates=["weight"])


@given(st.integers(0, 999), st.sampled_from(["total", "clr"]))
def test_normalising_follows_its_formula_and_ignores_each_rows_total(seed, method):
    random = np.random.default_rng(seed)
    counts = random.poisson(2, (6, 8)) + np.eye(6, 8)
    step = Normalizing.fit(method, counts, np.arange(8))
    shares = counts / counts.sum(axis=1, keepdims=True)
    expected = np.log(1 + shares / np.median([row[row > 0].min() / 2 for row in shares]))
    expected -= expected.mean(axis=1, keepdims=True) * (method == "clr")
    found = normalized(counts * random.uniform(0.01, 99, (6, 1)), [step], None)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_wide_sparse_counts_stay_sparse_and_equal_the_dense():
    counts = sparse.random_array((5, 1100), density=0.02, format="csr", random_state=0)
    steps = [Normalizing.fit("total", counts, np.arange(1100))]
    dense = normalized(counts.toarray(), steps, None)
    np.testing.assert_allclose(normalized(counts, steps, None).toarray(), dense)


def test_depth_alone_separates_nothing_once_it_is_taken_out(tmp_path):
    random, y = np.random.default_rng(0), np.arange(300) % 2
    means = np.outer(1 + y, random.uniform(50, 500, 40))
    counts = random.poisson(means * random.gamma(9, 1 / 9, means.shape))
    assert quick().fit(counts[:60], y[:60]).score(counts[60:], y[60:]) == 1
    ksda.save(quick(normalize="total").fit(counts[:60], y[:60]), tmp_path / "model.ksda")
    model = ksda.load(tmp_path / "model.ksda")
    np.testing.assert_allclose(model.transform(counts * 7), model.transform(counts), atol=1e-6)
    assert model.score(counts[60:], y[60:]) < 0.65
    with pytest.raises(ValueError, match="holds -1 in row 0"):
        model.predict(-np.ones((1, 40)))
    with pytest.raises(ValueError, match="logarithms already"):
        quick(normalize="total").fit(counts - 999, y)


def test_ids_or_a_sheet_in_another_order_are_not_paired_by_position():
    named = X["protein"].assign(sample_id=[f"S{row}" for row in range(60)])
    shuffled = named.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="different values of 'sample_id'"):
        quick().fit({"a": named, "b": shuffled.reset_index(drop=True)}, Y)
    with pytest.raises(ValueError, match="'X' and 'sheet' have different indexes"):
        ksda.assess(named.set_index("sample_id"), Y, sheet=shuffled.set_index("sample_id"))


def test_a_linear_method_takes_a_column_of_text_as_a_block_and_warns_without_it():
    fitted = ksda.SDA().fit({"protein": X["protein"], "site": X["genes"]["site"]}, Y)
    with pytest.warns(UserWarning, match="lack a block"):
        assert fitted.score({"protein": NEW["protein"]}, NEW_Y) > 0.8


def test_gaps_are_bridged_and_short_curves_noticed_in_every_block(tmp_path):
    levels = np.random.default_rng(0).normal(size=(2, 60, 1, 1))
    curves = dict(zip("ab", levels + np.zeros(40), strict=True))
    ksda.save(ksda.KSDA(effort="quick").fit(curves, Y), tmp_path / "model.ksda")
    schema = ksda.load(tmp_path / "model.ksda")._schema
    rows = np.hstack([curves["a"][:, 0], curves["b"][:, 0]])
    holed = np.where(np.isin(np.arange(80), [20, 60]), np.nan, rows)
    np.testing.assert_allclose(schema.complete(holed, 0), rows)
    holed[0, 40:], holed[1, 70:] = np.nan, np.nan  # an absent block is not a short one
    with pytest.warns(UserWarning, match="Row 1 of the block 'b'.* ends in gaps"):
        schema.complete(holed, 0)
