"""A dictionary of blocks, and covariates."""

import numpy as np
import pandas as pd
import pytest

import ksda
from tests.samples import blocks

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
    assert quick().fit({"nir": X["nir"]}, Y).structure_ == "curve"
    shares = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert list(shares.index) == [name for block in X.values() for name in block]
    assert shares[list(X["genes"])].sum() < 0.2


def test_a_missing_block_is_answered_honestly_from_the_others(model):
    with pytest.warns(UserWarning, match=r"150.*genes, nir"):
        assert model.score({"protein": NEW["protein"][list("rqp")]}, NEW_Y) > 0.9
    noise = {"genes": NEW["genes"]}
    with pytest.warns(UserWarning, match="protein, nir"):
        chances, sets = model.predict_proba(noise), model.predict_set(noise)
    assert chances.max(axis=1).mean() < 0.65
    assert sets[np.arange(150), NEW_Y].mean() > 0.8


@pytest.mark.filterwarnings("ignore:.*genes")
@pytest.mark.parametrize("method", ["transform", "novelty_score", "explain"])
def test_each_row_gets_the_model_of_its_own_blocks(model, method):
    answer, some = getattr(model, method), {name: block[:3].copy() for name, block in NEW.items()}
    whole, without = answer(some), answer({name: some[name] for name in ("protein", "nir")})
    some["genes"].iloc[1] = None
    np.testing.assert_allclose(answer(some), [whole[0], without[1], whole[2]], atol=1e-6)


def mostly_measured_in_cases(seed, share=0.2, signal=0.0):
    """Two blocks. Only this share of the controls has the second, which holds any signal."""
    random, y = np.random.default_rng(seed), np.arange(200) % 2
    rna, protein = random.normal(size=(2, 200, 10))
    protein[:, 0] += signal * y
    protein[(y == 0) & (np.arange(200) >= share * 200)] = np.nan
    return {"rna": rna, "protein": protein}, y


@pytest.mark.filterwarnings("ignore:.*lack")
@pytest.mark.parametrize("model", [ksda.KSDA(effort="quick"), ksda.RDA()], ids=repr)
def test_the_absence_of_a_block_is_no_evidence(model):
    with pytest.warns(UserWarning, match="goes with its class"):
        model.fit(*mostly_measured_in_cases(0))
    new, _ = mostly_measured_in_cases(1, share=1)
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(0.5, abs=0.12)
    assert model.score(*mostly_measured_in_cases(2)) < 0.62


def test_a_block_that_few_controls_have_still_gives_its_signal():
    with pytest.warns(UserWarning, match="goes with its class"):
        model = quick().fit(*mostly_measured_in_cases(0, signal=3))
    assert model.score(*mostly_measured_in_cases(1, share=1, signal=3)) > 0.85


def test_a_class_that_never_has_a_block_is_refused():
    with pytest.raises(ValueError, match="would give it away"):
        quick().fit(*mostly_measured_in_cases(0, share=0))


def test_classes_that_show_only_in_two_blocks_together_are_found():
    first, second = np.random.default_rng(0).normal(size=(2, 300, 1))
    y = (first * second > 0)[:, 0]
    fitted = quick().fit({"a": first[:150], "b": second[:150]}, y[:150])
    assert fitted.score({"a": first[150:], "b": second[150:]}, y[150:]) > 0.85
    assert fitted.feature_names_in_.tolist() == ["a: 1", "b: 1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"protein": X["protein"][:9]}, "60.*protein.*9"),
        ({"rna": X["protein"]}, "rna.*genes, protein, nir"),
        ({"protein": np.ones((60, 4))}, "protein.*4.*3"),
        (
            {"protein": X["protein"][::-1], "nir": X["nir"].sample(frac=1, random_state=0)},
            "index",
        ),
    ],
)
def test_blocks_that_do_not_fit_are_named(model, change, message):
    with pytest.raises(ValueError, match=message):
        model.predict(X | change)


def test_a_frame_in_another_order_is_not_paired_by_position():
    with pytest.raises(ValueError, match="index"):
        quick().fit(X | {"nir": X["nir"].sample(frac=1, random_state=0)}, Y)


def test_covariates_may_be_columns_of_a_frame_and_are_not_normalised():
    counts = np.exp(X["protein"]).assign(age=-20.0 + np.arange(60) % 7)
    study = ksda.assess(counts, Y, estimator=quick(normalize="total"), covariates=["age"], cv=2)
    assert "covariates alone" in set(study.comparison["model"])
    assert study.importances.set_index("column")["block"]["age"] == "covariates"
    deeper = counts * [7, 7, 7, 1]
    np.testing.assert_allclose(
        study.model.transform(deeper), study.model.transform(counts), atol=1e-6
    )
    with pytest.raises(ValueError, match="weight"):
        ksda.assess(counts, Y, covariates=["weight"])


def test_ids_or_a_sheet_in_another_order_are_not_paired_by_position():
    named = X["protein"].assign(sample_id=[f"S{row}" for row in range(60)])
    shuffled = named.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="sample_id"):
        quick().fit({"a": named, "b": shuffled.reset_index(drop=True)}, Y)
    with pytest.raises(ValueError, match=r"sheet.*index"):
        ksda.assess(named.set_index("sample_id"), Y, sheet=shuffled.set_index("sample_id"))


def test_a_linear_method_takes_a_column_of_text_as_a_block_and_warns_without_it():
    fitted = ksda.SDA().fit({"protein": X["protein"], "site": X["genes"]["site"]}, Y)
    with pytest.warns(UserWarning, match="block"):
        assert fitted.score({"protein": NEW["protein"]}, NEW_Y) > 0.8


def test_gaps_are_bridged_and_short_curves_noticed_in_every_block(tmp_path):
    levels = np.random.default_rng(0).normal(size=(2, 60, 1, 1))
    curves = dict(zip("ab", levels + np.zeros(40), strict=True))
    ksda.save(ksda.KSDA(effort="quick").fit(curves, Y), tmp_path / "model.ksda")
    model = ksda.load(tmp_path / "model.ksda")
    holed = {name: np.where(np.arange(40) == 20, np.nan, block) for name, block in curves.items()}
    np.testing.assert_allclose(model.transform(holed), model.transform(curves), atol=1e-6)
    holed["b"][1, :, 30:] = np.nan
    with pytest.warns(UserWarning, match=r"1.*'b'.*gaps"):
        model.transform(holed)
