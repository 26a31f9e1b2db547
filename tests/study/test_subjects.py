"""A study holds out the subjects that it finds, through the commands and the public API."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ksda
from ksda.data.sets import association
from tests.commands import output_of, write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NEAREST, QUICK = KNeighborsClassifier(1), ksda.KSDA(effort="quick")
WHO = np.arange(120) // 4
CODES = np.array([f"P{number:02}" for number in WHO])
STATUS = np.where(WHO % 2, "case", "control")


def noise(n_rows, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, 20))


def visits(seed=0):
    """Noise from 30 subjects, four rows each."""
    return pd.DataFrame(noise(30, seed)[WHO] + 0.7 * noise(120, seed + 1)).add_prefix("x")


def table(path, seed=0, **columns):
    visits(seed).assign(**columns, status=STATUS).to_csv(path, index=False)
    return path


def fitted(*arguments):
    return json.loads(output_of("fit", *arguments, "--effort", "quick", "--json"))


def is_held_out(study):
    return (study.held_out.groupby(WHO)["fold"].nunique() == 1).all()


@pytest.mark.parametrize(
    "column",
    [{"patient": CODES}, {"Subject": WHO}, {"patient_id": CODES}, {"who": CODES}],
    ids=lambda column: next(iter(column)),
)
def test_a_subject_column_is_held_out_and_is_no_feature(tmp_path, column):
    [name], model = column, tmp_path / "model.ksda"
    found = fitted(table(tmp_path / "data.csv", **column), "-o", model)
    assert found["accuracy"] < 0.68
    assert not found["separation_found"]
    assert [check["action"] for check in found["checks"]] == ["held out whole"]
    assert found["cautions"] == []
    assert name not in found["features"]
    assert any(repr(name) in note and "--groups none" in note for note in found["notes"])
    assert b"P07" not in model.read_bytes()
    assert len(output_of("predict", model, table(tmp_path / "new.csv")).splitlines()) == 121


def test_a_sheets_subjects_give_what_groups_would_and_none_undoes_it(tmp_path):
    ids, sheet = [f"S{row}" for row in range(120)], tmp_path / "sheet.csv"
    pd.DataFrame({"sample": ids, "subject": CODES, "status": STATUS}).to_csv(sheet, index=False)
    data = write(tmp_path / "data.csv", visits().to_numpy(), sample=ids)
    flags = [data, "--metadata", sheet, "--target", "status"]
    found, given, off = (
        fitted(*flags, *more) for more in ([], ["--groups", "subject"], ["--groups", "none"])
    )
    assert found["metrics"] == given["metrics"]
    assert found["accuracy"] < 0.68 < 0.8 < off["accuracy"]
    assert "'subject' seems to name subjects" in off["cautions"][0]


def test_a_subject_is_no_feature_beside_other_groups(tmp_path):
    found = fitted(table(tmp_path / "data.csv", patient=CODES, site=WHO // 6), "--groups", "site")
    assert not {"patient", "site"} & set(found["features"])


def test_the_files_in_a_subjects_folder_stay_together(tmp_path):
    for row, values in enumerate(visits().to_numpy()):
        folder = tmp_path / "spectra" / STATUS[row] / CODES[row]
        folder.mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / f"scan{row}.txt", np.c_[400 + 10 * np.arange(20), values])
    found = fitted(tmp_path / "spectra")
    assert found["validation"].endswith("by group")
    assert not found["separation_found"]


@pytest.mark.parametrize("codes", [CODES, WHO], ids=["text", "numbers"])
def test_assess_holds_out_a_frames_subjects_and_its_model_takes_that_frame(codes):
    X = visits().assign(patient=codes)
    with pytest.warns(UserWarning, match="'patient' for the subjects"):
        study = ksda.assess(X, STATUS, estimator=QUICK)
    assert is_held_out(study)
    assert study.verdict == "No separation was found."
    assert study.held_out["group"].tolist() == list(map(str, codes))
    shuffled = X.assign(patient=codes[::-1])
    np.testing.assert_array_equal(study.model.predict_proba(X), study.model.predict_proba(shuffled))


def test_assess_holds_out_the_subjects_of_a_sheet_or_a_block_in_any_letter_case():
    spelled = np.where(np.arange(120) % 2, CODES, np.char.lower(CODES))
    sheet = pd.DataFrame({"who": spelled})
    assert is_held_out(ksda.assess(visits(), STATUS, estimator=NEAREST, sheet=sheet))
    blocks = {"a": visits().assign(patient=CODES), "b": visits(2).assign(patient=CODES)}
    assert is_held_out(ksda.assess(blocks, STATUS, estimator=NEAREST))
    off = ksda.assess(visits(), STATUS, estimator=NEAREST, sheet=sheet, groups="none")
    assert not is_held_out(off)


def test_compare_holds_subjects_out_or_refuses_a_splitter_that_would_not(tmp_path):
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, ["patient"]), remainder="passthrough")
    methods, X = {"nearest": make_pipeline(columns, NEAREST)}, visits().assign(patient=CODES)

    def accuracy(*groups, **options):
        return ksda.compare(methods, {"visits": (X, STATUS, *groups)}, **options)["accuracy"].mean()

    assert max(accuracy(), accuracy(cv=GroupKFold(3))) < 0.68 < 0.9 < accuracy("none")
    with pytest.raises(ValueError, match="subjects"):
        accuracy(cv=KFold(3, shuffle=True, random_state=0))
    data, scores = table(tmp_path / "data.csv", patient=CODES), tmp_path / "scores.csv"
    nearest = "sklearn.neighbors.KNeighborsClassifier"
    output_of("compare", data, "--methods", nearest, "--n-jobs", 1, "-o", scores)
    assert pd.read_csv(scores)["accuracy"].mean() < 0.68


@pytest.mark.parametrize("in_training", [{}, {"patient": CODES}], ids=["new", "remembered"])
def test_the_intervals_of_a_new_batch_count_its_subjects(tmp_path, in_training):
    model, batch = tmp_path / "model.ksda", table(tmp_path / "new.csv", 5, patient=CODES)
    fitted(table(tmp_path / "data.csv", **in_training), "-o", model)
    found, given, off = (
        json.loads(output_of("evaluate", model, batch, "--json", *more))["accuracy_interval"]
        for more in ([], ["--groups", "patient"], ["--groups", "none"])
    )
    assert found == given
    assert np.ptp(found) > 1.2 * np.ptp(off)


def test_harmless_columns_are_left_alone_in_19_runs_of_20():
    y, n_changed = np.arange(80) % 2, 0
    for random in map(np.random.default_rng, range(40)):
        age = random.integers(40, 65, 80)
        X = pd.DataFrame(random.normal(size=(80, 8)) + y[:, None] + age[:, None] / 8)
        X = X.add_prefix("x").assign(
            patient=random.poisson(0.4, 80),  # a word's count
            sample=random.normal(size=80).round(1),
            cost_per_patient=random.integers(20, size=80),
            donor=random.integers(2, size=80),
        )
        sheet = {
            f"kind{n}": random.choice(list("abcdefghijklmnopqrst")[:n], 80) for n in (3, 12, 20)
        }
        sheet |= {"age": age, "stage": np.where(y, random.choice(list("ABCDE"), 80), "none")}
        study = ksda.assess(X, y, estimator=NEAREST, sheet=pd.DataFrame(sheet), cv=2, n_jobs=1)
        n_changed += "group" in study.held_out
    assert n_changed <= 2


def test_a_feature_that_decides_the_class_is_no_subject_unless_its_rows_are_alike(tmp_path):
    data = write(tmp_path / "data.csv", noise(120), product=CODES, status=STATUS)
    assert "product" in fitted(data)["features"]


@pytest.mark.parametrize("library", ["polars", "dask.dataframe"])
def test_the_subjects_of_another_librarys_frame_are_held_out(library):
    frames, X = pytest.importorskip(library), visits().assign(patient=CODES)
    X = frames.from_pandas(X, npartitions=2) if "dask" in library else frames.from_pandas(X)
    assert is_held_out(ksda.assess(X, STATUS, estimator=QUICK))


@pytest.mark.parametrize("groups", [None, "none"])
def test_a_study_of_what_read_gives_is_that_of_the_command(tmp_path, groups):
    weights, age = np.arange(120) % 3, 30 + WHO + 0.5
    path = table(tmp_path / "data.csv", who=CODES, age=age, weight=weights)
    flags = [
        "--weights",
        "weight",
        "--covariates",
        "age",
        *(["--groups", groups] if groups else []),
    ]
    found, data = fitted(path, *flags), ksda.read(path, groups=groups, weights="weight")
    assert (data.groups is None) if groups else (list(data.groups) == list(CODES))
    assert found["design"]["subject"] == (None if groups else "who")
    study = ksda.assess(data, estimator=QUICK, covariates=["age"])
    assert study.verdict == found["verdict"]
    np.testing.assert_allclose(study.metrics["value"], [each["value"] for each in found["metrics"]])


def test_the_arguments_of_assess_and_compare_go_with_what_read_gives(tmp_path):
    data = ksda.read(table(tmp_path / "data.csv", patient=CODES))
    assert is_held_out(ksda.assess(data, estimator=NEAREST))
    assert not is_held_out(ksda.assess(data, estimator=NEAREST, groups="none"))
    assert ksda.assess(data, estimator=NEAREST, groups=WHO // 6).held_out["batch"].nunique() == 5
    scores = ksda.compare({"nearest": NEAREST, "ours": QUICK}, {"visits": data})
    assert scores.groupby("method")["accuracy"].mean().lt(0.68).all()


def test_a_kept_column_is_a_feature_and_no_subject(tmp_path):
    data = ksda.read(table(tmp_path / "data.csv", patient=CODES), keep="patient")
    assert data.groups is None
    assert "patient" in data.X


def test_a_new_batchs_subjects_may_be_numbers(tmp_path):
    fitted(table(tmp_path / "data.csv"), "-o", model := tmp_path / "model.ksda")
    found = output_of("evaluate", model, table(tmp_path / "new.csv", 5, patient=WHO), "--json")
    assert json.loads(found)["design"]["subject"] == "patient"


# --- Subjects inside an ID ---

TAKE = np.arange(120) % 4 + 1


def groups_of(X, y=STATUS, **columns):
    """The groups that `read` finds."""
    X.assign(**columns, status=y).to_csv("data.csv", index=False)
    return ksda.read("data.csv", target="status").groups


def are_the_same_sets(found, expected):
    return found is not None and np.array_equal(pd.factorize(found)[0], pd.factorize(expected)[0])


@pytest.mark.parametrize(
    "pattern",
    [
        "P{who:02}_rep{take}",
        "S{who}{letter}",
        "phon_R01_S{who:02}_{take}",
        "{take}-P{who}",
        "scan{take}Subject{who}.wav",
        "1{who:02}{take}",
        "{row:04} {name} (left)",
        "{status}_{in_class}.{take}",
        "{name}{letter}",
    ],
)
def test_the_stem_of_an_id_names_the_subjects(pattern):
    names = [f"{'bdfgk'[who % 5]}{'aeiouy'[who // 5]}n" for who in WHO]
    ids = [
        pattern.format(
            who=who,
            take=take,
            letter=" abcd"[take],
            row=row,
            name=names[row],
            status=STATUS[row],
            in_class=who // 2,
        )
        for row, (who, take) in enumerate(zip(WHO, TAKE, strict=True))
    ]
    assert are_the_same_sets(groups_of(visits(), sample_id=ids), WHO)


def test_every_way_in_holds_out_the_stems_and_the_model_has_none(tmp_path):
    ids, model = (
        [f"{code}_{take}" for code, take in zip(CODES, TAKE, strict=True)],
        tmp_path / "m.ksda",
    )
    path = table(tmp_path / "data.csv", name=ids)
    found = fitted(path, "-o", model)
    assert found["design"]["subject"] == "name (stem)"
    assert found["accuracy"] < 0.68 < 0.8 < fitted(path, "--groups", "none")["accuracy"]
    assert "P07" not in json.dumps(found["notes"])
    data, frame = ksda.read(path), visits().assign(name=ids)
    for arguments in ([data], [data.X, data.y, data.groups], [frame, STATUS]):
        X, y, groups = [*arguments, None, None][:3]
        assert is_held_out(ksda.assess(X, y, groups=groups, estimator=NEAREST))
    assert is_held_out(ksda.assess(visits().set_axis(ids), STATUS, estimator=NEAREST))
    assert ksda.compare({"it": NEAREST}, {"visits": (frame, STATUS)})["accuracy"].mean() < 0.68
    later = output_of("evaluate", model, table(tmp_path / "new.csv", 5, name=ids), "--json")
    assert json.loads(later)["design"]["subject"] == "name (stem)"


def test_a_subject_is_found_beside_a_stronger_tissue_and_among_few_repeats():
    tissues = np.array(["liver", "lung", "gut", "skin"])[TAKE - 1]
    X = visits() + 4 * noise(4, 9)[TAKE - 1]
    ids = [f"{tissue}_{code}" for tissue, code in zip(tissues, CODES, strict=True)]
    assert are_the_same_sets(groups_of(X, sample=ids), WHO)
    rows = np.flatnonzero((TAKE == 1) | ((TAKE == 2) & (WHO < 8)))
    ids = [f"{CODES[row]}_{TAKE[row]}" for row in rows]
    assert are_the_same_sets(groups_of(visits().iloc[rows], STATUS[rows], id=ids), WHO[rows])


def test_a_word_for_replicates_is_enough_and_pairs_are_found_by_their_likeness():
    plain = pd.DataFrame(noise(120)).add_prefix("x")
    ids = [f"{code}_rep{take}" for code, take in zip(CODES, TAKE, strict=True)]
    assert are_the_same_sets(groups_of(plain, id=ids), WHO)
    who, y = np.arange(60) // 2, np.tile(["normal", "tumour"], 30)
    ids = [f"{number}{label[0].upper()}" for number, label in zip(who, y, strict=True)]
    assert are_the_same_sets(groups_of(visits()[::2], y, id=ids), who)


def test_classes_may_name_their_samples_differently_and_one_id_may_be_a_remark():
    ids = [
        f"PD_patient_{who}_run{take}" if who % 2 else f"HC{who}-{'abcd'[take - 1]}"
        for who, take in zip(WHO, TAKE, strict=True)
    ]
    assert are_the_same_sets(groups_of(visits(), id=ids), WHO)
    groups = groups_of(visits(), id=[*ids[:-1], "lost " * 30])
    assert are_the_same_sets(groups[:-1], WHO[:-1])


def test_a_well_in_row_h_is_no_time_in_hours():
    ids = [f"box{row // 96 + 1}_{'HGFEDCBA'[row % 8]}{row % 96 // 8 + 1:02}" for row in range(120)]
    assert groups_of(pd.DataFrame(noise(120)).add_prefix("x"), id=ids) is None


@pytest.mark.parametrize("are_speakers", [True, False], ids=["the same people", "numbered anew"])
@pytest.mark.parametrize("separator", ["/", "_"])
def test_a_name_in_several_class_folders_is_one_subject_if_its_rows_are_alike(
    tmp_path, are_speakers, separator
):
    label, name = WHO // 6, WHO % 6
    expected = name if are_speakers else WHO
    for row, values in enumerate(noise(30)[expected] + 0.7 * noise(120, 1)):
        path = tmp_path / "spectra" / f"class{label[row]}/p{name[row]}{separator}{TAKE[row]}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, np.c_[400 + 10 * np.arange(20), values])
    assert are_the_same_sets(ksda.read(tmp_path / "spectra").groups, expected)


def test_a_patients_maps_stay_together(tmp_path):
    for start in range(0, 120, 2):
        path = tmp_path / "maps" / STATUS[start] / f"{CODES[start]}_{TAKE[start]}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, np.c_[400 + 10 * np.arange(20), visits()[start : start + 2].T + 9])
    data = ksda.read(tmp_path / "maps")
    assert (data.n_rows, len(set(data.groups))) == (120, 30)
    assert len(set(ksda.read(tmp_path / "maps", groups="file").groups)) == 30


def test_an_id_on_a_subjects_first_row_only_and_a_leading_number_are_subjects(tmp_path):
    once = np.where(TAKE == 1, CODES, "")
    assert are_the_same_sets(groups_of(visits(), patient=once), WHO)
    fitted("data.csv", "-o", "model.ksda")
    later = output_of("evaluate", "model.ksda", table(tmp_path / "new.csv", 5, patient=once))
    assert "'patient' for the subjects" in " ".join(later.split())
    X = pd.concat([pd.Series(WHO + 100, name="bird"), visits()], axis=1)
    assert are_the_same_sets(groups_of(X), WHO)


@pytest.mark.parametrize(
    "pattern",
    ["{label}_{count}", "S{row:03}", "{code:06X}", "{label}_{time}h_{row}", "{sex}-{row}"],
)
def test_harmless_ids_are_left_alone_in_19_runs_of_20_though_the_rows_drift(pattern):
    y, count, n_grouped = np.repeat(["case", "control"], 40), np.arange(80) % 40, 0
    for seed in range(20):
        codes = np.random.default_rng(seed).integers(16**6, size=80)
        X = noise(80, seed) + count[:, None] / 10
        if "time" in pattern or "sex" in pattern:  # these have an effect, but are no subjects
            X += noise(4, 99)[count % 4]
        facts = zip(y, count, codes, strict=True)
        ids = [
            pattern.format(label=label, count=n, row=row, code=code, time=n % 4, sex="MF"[n % 2])
            for row, (label, n, code) in enumerate(facts)
        ]
        n_grouped += groups_of(pd.DataFrame(X).add_prefix("x"), y, sample=ids) is not None
    assert n_grouped <= 1


def test_neighbours_in_a_counter_of_letters_and_digits_are_no_subjects():
    numbers, y = np.random.default_rng(0).choice(36**2, 120, replace=False), np.arange(120) % 2
    codes = [f"A{np.base_repr(number, 36):0>3}" for number in numbers]
    X = pd.DataFrame(noise(120, 0) + 2 * noise(36, 1)[numbers // 36]).add_prefix("x")
    assert groups_of(X, y, sample=codes) is None
    twice = [f"{code}{take}" for code in codes[:40] for take in "12"]
    X = pd.DataFrame(noise(80, 0) + 2 * noise(80, 1)[np.arange(80) // 2]).add_prefix("x")
    assert are_the_same_sets(groups_of(X, np.arange(80) // 40, sample=twice), np.arange(80) // 2)


def test_a_stem_that_is_a_persons_name_is_not_shown():
    people = [f"{'BDFGK'[who % 5]}qua {'AEIOUY'[who // 5]}zor" for who in WHO]
    X = visits().assign(name=[f"{each} {take}" for each, take in zip(people, TAKE, strict=True)])
    study = ksda.assess(X, STATUS, estimator=NEAREST)
    assert is_held_out(study)
    assert study.held_out["group"].str.startswith("group").all()


def test_p_values_of_a_table_hold_under_shuffles_and_match_a_large_tables():
    random, y = np.random.default_rng(0), np.arange(40) < 10
    codes = random.geometric(0.15, 40)
    tables = (crosstab(codes, random.permutation(y)).count for _ in range(1000))
    assert np.mean([association(table)[0] < 0.05 for table in tables]) == pytest.approx(0.05, 0.4)
    large = np.array([[500, 450, 300], [450, 500, 330]])
    assert association(large)[0] == pytest.approx(chi2_contingency(large).pvalue, rel=0.02)
