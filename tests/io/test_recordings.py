"""Recordings and sounds in files."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import ksda
from tests.commands import error_from, output_of, run, table_from
from tests.corpus import (
    CASES,
    Case,
    assert_mentions,
    assert_same_scores,
    cases,
    check,
    fitted,
    gives,
    or_stops,
    read,
    scores,
    stops,
    write,
)
from tests.instrument_files import MOTION, RELATIONAL, TS, motion
from tests.samples import gestures, tone

FORMATS = CASES / "formats"
TIMES = np.arange(30) / 50
STAMPS = pd.Timestamp("2024-12-31 23:59:59.8") + pd.to_timedelta(20 * np.arange(30), "ms")
SAVED = {
    "no times": motion(),
    "an index": motion().to_csv(),
    "quoted": motion(t=STAMPS, by="me").to_csv(index=False, quoting=1),
    "dashes": motion(t=TIMES).to_csv(index=False).replace("z\n", "z\n-,-,-,-\n"),
    "an index and times": motion(time=TIMES).to_csv(),
    "newest first": motion(time=TIMES)[::-1],
    "coarse times": motion(time=TIMES.round()),
    "no header": motion(t=TIMES).to_csv(index=False, header=False),
    "a constant text": motion(device="left wrist", t=TIMES),
    "events": motion(event=["up", "down", ""] * 10),
    "from R": motion().to_csv(sep=" ", index_label=False),
    "a quoted line break": motion(time=TIMES).assign(
        remark=["two\nlines", "still", 'a "5",\n\n1,2,3,4,5'] * 10
    ),
}
IN_SECONDS = {
    "milliseconds": motion(**{"Time (ms)": 1000 * TIMES}).to_csv(index=False, sep=";", decimal=","),
    "since 1970": motion(timestamp_ms=1.7e12 + 1000 * TIMES),
    "timestamps": motion(loggedAt=STAMPS),
    "German": motion(at=STAMPS.strftime("%d.%m.%Y %H:%M:%S,%f")).to_csv(index=False, sep=";"),
    "into the next day, which could be a month": motion(
        at=(STAMPS + pd.Timedelta(days=60)).strftime("%d/%m/%Y %H:%M:%S.%f")
    ),
    "past midnight": motion(at=STAMPS.strftime("%H:%M:%S.%f")),
    "ISO": motion(at=STAMPS.strftime("%Y-%m-%dT%H:%M:%S.%fZ")),
    "a row of units": "Device,A7\nt,x,y,z\ns,g,g,g\n"
    + motion(t=TIMES).to_csv(index=False, header=False),
}


@pytest.mark.parametrize("name", SAVED | IN_SECONDS)
def test_a_recording_is_the_same_however_it_was_saved(name):
    files = dict.fromkeys(["a/1.txt", "b/2.txt"], (SAVED | IN_SECONDS)[name])
    check(files, gives([MOTION] * 2, "ab"), "recordings")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Of gestures that were recorded fifty times a second."""
    files = {}
    for number, (values, label) in enumerate(zip(*gestures(12, 3), strict=True)):
        times = np.arange(values.shape[1]) / 50
        files[f"{'ab'[label]}/{number}.csv"] = pd.DataFrame(
            np.c_[times, values.T], columns=["time (s)", *"xyz"]
        )
    with chdir(tmp_path_factory.mktemp("gestures")):
        return fitted(write("gestures", files)).resolve()


def test_times_in_any_form_become_seconds_and_channels_are_matched_by_name(model):
    usual = motion(**{"time (s)": TIMES})
    assert_same_scores(model, usual, usual[["time (s)", *"zyx"]], *IN_SECONDS.values())
    assert_mentions(
        error_from("predict", model, write("a.csv", usual.drop(columns="y"))), "a.csv", "y"
    )


def test_another_rate_is_brought_to_the_models(model):
    def ramps(times):
        return pd.DataFrame({"time (s)": times, "x": times, "y": -times, "z": 2 * times})

    usual, fast = (scores(model, write("a.csv", ramps(np.linspace(0, 0.8, n)))) for n in (41, 161))
    np.testing.assert_allclose(fast, usual, rtol=0.02)


FLAWED = (
    motion().assign(y=[-999, *MOTION[1, 1:]]).to_csv(index=False).replace(str(MOTION[0, 0]), "ERR")
)
WITH_GAPS = np.where(np.outer([1, 1, 0], np.arange(30) == 0), np.nan, MOTION)
DESCRIBED = {
    "1.csv": motion(activity="walk", subject_id=7, age=30, label=[0, 1] * 15),
    "2.csv": motion(activity="run", subject_id=8, age=31, label=[0, 1] * 15)
    .assign(z=0)
    .iloc[:29, ::-1],
}
ARCHIVED = gives(
    [[[1, 2, 3] * 3, [4, np.nan, 6, *[4, 5, 6] * 2]], [[7, 8, *[1] * 6], [9, 0, *[2] * 6]]],
    ["Up", "down"],
)


@cases(
    Case("a flawed first row", {"a/1.csv": FLAWED}, stops("1.csv", 2, "ERR")),
    Case(
        "missing",
        {"a/1.csv": FLAWED, "a/2.csv": motion()[:29]},
        gives([WITH_GAPS, MOTION[:, :29]]),
        missing=["err", "-999"],
    ),
    Case(
        "one channel",
        {"a/1.csv": motion()[["x"]].to_csv(index=False, sep=";", decimal=",")},
        gives([MOTION[0]]),
    ),
    Case(
        "constant columns",
        DESCRIBED,
        gives(
            [MOTION, MOTION[:, :29] * [[1], [1], [0]]],
            ["walk", "run"],
            sheet={"age": [30, 31]},
            says=["label"],
        ),
    ),
    Case(
        "capitals",
        {"a/1.csv": motion(), "b/2.csv": motion().rename(columns=str.upper)},
        gives([MOTION] * 2),
    ),
    Case(
        "a channel too few",
        {"a/1.csv": motion(), "a/2.csv": motion(), "b/3.csv": motion()[["x", "y"]]},
        stops("3.csv", "z"),
    ),
    Case("a.ts", TS, ARCHIVED),
    Case("a.arff", RELATIONAL, ARCHIVED),
    Case("cut.ts", TS[:-8], stops("cut.ts", 6)),
    Case("one channel.ts", TS + b"1,2:Up\n", stops("one channel.ts", 7)),
    Case("a typo.ts", TS.replace(b"7", b"x"), stops("a typo.ts", 6)),
    Case("stamped.ts", b"@timeStamps true\n" + TS, stops("--long")),
    Case("one channel.arff", RELATIONAL + b"'1,2,3',Up\n", stops("one channel.arff", 17)),
)
def test_recordings(case):
    case.check()


def test_the_two_archives_of_one_data_set_agree():
    data = read(CASES / "exports/waves.ts")
    check(CASES / "exports/waves.arff", gives(data.X, ["control", "case"] * 20, shape=(40, 2, 50)))


def test_an_archive_without_labels():
    check(
        FORMATS / "unlabelled.ts",
        gives([[range(10)] * 2] * 3, such_that=lambda data: data.y is None),
    )


def test_a_folder_for_each_trip_with_a_file_for_each_sensor():
    expected = gives(
        y=["cart"] * 5 + ["sled"] * 5,
        such_that=lambda data: np.shape(np.asarray(data.X[0]))[0] == 6,
    )
    check(
        CASES / "layouts/phyphox/trips", or_stops(expected, ("Gyroscope", "Accelerometer", "meta"))
    )


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_sounds_keep_their_channels_and_must_be_whole(name):
    wave = np.random.default_rng(0).integers(-(2**15), 2**15, (4000, 2)) / 2**15
    files = {
        name: lambda path: soundfile.write(path, wave, 22050, "PCM_24"),
        "a.txt": "0.1 0.5 hello\n",
    }
    check(files, gives([wave.T], ids=[name]), "sounds")
    check({name: Path("sounds", name).read_bytes()[:9000]}, stops(name), "sounds")


@cases(
    *(Case(name, FORMATS / name, stops(name)) for name in ("rf64_cut.wav", "long_tags_cut.wav")),
    Case(
        "gsm.wav",
        FORMATS / "gsm.wav",
        gives([soundfile.read(FORMATS / "gsm.wav", frames=16000)[0]]),
    ),
)
def test_unusual_sounds(case):
    case.check()


def test_a_sound_that_does_not_state_its_length():
    """It is 10 kB, so a refusal must not blame its size."""
    expected = gives(such_that=lambda data: np.asarray(data.X[0]).std() > 0)
    outcome = check(FORMATS / "streamed.flac", or_stops(expected, "streamed.flac"))
    assert "limit" not in str(outcome)


def test_sounds_of_mixed_rates_are_classed_by_pitch_and_not_by_rate(tmp_path):
    random = np.random.default_rng(0)

    def write_tones(folder, rates):
        for number in range(12):
            (path := folder / ("low", "high")[number % 2]).mkdir(parents=True, exist_ok=True)
            wave = tone(500 * (1 + number % 2), rate := rates[number % 2], random)
            stereo = np.c_[wave, wave] if number % 3 else wave
            soundfile.write(path / f"{number}.{('wav', 'flac')[number < 4]}", stereo, rate)
        return folder

    # In readings, a low tone at 8 kHz is just like a high one at 16 kHz.
    train, path = write_tones(tmp_path / "train", (8000, 16000)), tmp_path / "model.ksda"
    output_of("fit", train, "--effort", "quick", "--output", path)
    assert ksda.load(path).members_["representation"][0].startswith("log-mel")
    new = write_tones(tmp_path / "new", (22050, 8000))
    answers = table_from("predict", path, new, "--explain", 1)
    assert answers["prediction"].tolist() == [name.split("/")[0] for name in answers["file"]]
    assert " s to " in answers["reason_1"][0]
    with pytest.warns(UserWarning, match="rates"):
        data = ksda.read(new)
    assert ksda.load(path).score(data.X, data.y) == 1
    assert "rate" in run("predict", path, write_tones(tmp_path / "poor", (4000,) * 2)).stderr
    pd.DataFrame({"a": [1.0], "b": [2.0], "c": [3.0]}).to_csv(tmp_path / "rows.csv", index=False)
    assert "rows.csv" in error_from("predict", path, tmp_path / "rows.csv")


def test_a_narrow_table_of_short_recordings_is_not_one_recording():
    rows = np.random.default_rng(0).normal(size=(20, 12))
    model = ksda.KDA(kernel="linear", alpha=1).fit([*rows[:-1], rows[-1, :9]], [0, 1] * 10)
    ksda.save(model, "model.ksda")
    np.savetxt("rows.csv", rows, delimiter=",")
    assert len(table_from("predict", "model.ksda", "rows.csv")) == 20
