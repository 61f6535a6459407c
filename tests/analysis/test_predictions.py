"""Predictions files as other programs write them."""

import io
import json

import pandas as pd
import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError

CLEAN = "prob_bad,prob_good,label\n0.25,0.75,good\n0.9,0.1,good\n0.6,0.4,bad\n0.05,0.95,good\n"
EXPECTED = {"rows": 4, "accuracy": 0.75, "ece": 0.4, "overconfidence": 0.9, "underconfidence": 0.7 / 3}
FRAME = pd.read_csv(io.StringIO(CLEAN))
NUMBERED = CLEAN.replace("bad", "0").replace("good", "1")


def calibration(tmp_path, content, name="a.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return sweeps.calibration(tmp_path / name, resamples=0, **options)


def figures(found):
    return pytest.approx({name: found[name] for name in EXPECTED}, abs=1e-6)


FORMS = {
    "clean": CLEAN,
    "other order": FRAME[["label", "prob_good", "prob_bad"]].to_csv(),
    "decimal commas": FRAME.to_csv(sep=";", decimal=",", index=False),
    "quoted decimal commas": FRAME.to_csv(decimal=",", index=False),
    "utf-16 tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "letter case": CLEAN.replace("prob_bad,prob_good,label", " Prob_BAD,PROB_Good ,Label"),
    "spaces": CLEAN.replace(",", " , "),
    "title and gaps": "Model seven\n\n" + CLEAN.replace("bad\n", "bad\n,,\n\n"),
    "exponents": CLEAN.replace("0.05", "5E-2"),
    "unlabelled rows": CLEAN + "0.5,0.5,\n0.5,0.5,-1\n",
    "numbers": NUMBERED.replace(",1\n", ",1.0\n"),
    "flags": NUMBERED.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
    "absent choice": FRAME.assign(prob_other=None).to_csv(),
    "confidence": "confidence,correct\n0.75,1\n0.9,0\n0.6,True\n0.95,1.0\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_it_is_really_saved_gives_the_clean_result(tmp_path, form):
    assert figures(calibration(tmp_path, FORMS[form])) == EXPECTED


def test_typed_formats(tmp_path):
    FRAME.astype({"prob_bad": "float32", "label": "category"}).to_parquet(tmp_path / "a.parquet")
    FRAME.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    FRAME.to_excel(tmp_path / "a.xlsx")
    mixed = FRAME.to_dict("records")
    mixed[0]["prob_bad"] = "0.25"
    (tmp_path / "a.json").write_text(json.dumps(mixed))
    for path in tmp_path.iterdir():
        assert figures(sweeps.calibration(path)) == EXPECTED, path


def test_rounding_many_classes_to_0_does_not_raise_the_confidence(tmp_path):
    header = ",".join(f"prob_{at}" for at in range(60))
    assert calibration(tmp_path, f"{header},label\n0.85{',0' * 59},0\n")["confidence"] == pytest.approx(0.85)


@pytest.mark.parametrize("candidates", [["paris", "rome"], [3, 7], 5])
def test_another_programs_candidates_are_not_read(tmp_path, candidates):
    record = {"confidence": 0.8, "correct": 1, "candidates": candidates}
    assert calibration(tmp_path, json.dumps([record]), "a.json")["ece"] == pytest.approx(0.2)


def test_rounding_is_tolerated_and_what_is_left_out_is_counted(tmp_path):
    found = calibration(tmp_path, "prob_a,prob_b,prob_c,label\n0.33,0.33,0.33,a\n1,0,0,b\n0.2,0.3,0.5,\n")
    assert found["confidence"] == pytest.approx(2 / 3)
    assert [notice[-3:] for notice in found["notices"]] == [" 1."] * 2
    json.dumps(found, allow_nan=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "-1.2,2.2,good\n", r"line 6: prob_bad -1.2, prob_good 2.2 .*1 of 5 rows.*logits"),
        (CLEAN + "25,75,good\n", "line 6: .* sum to 100.*percentages"),
        (CLEAN + "25%,75%,good\n", "line 6: .*'25%'.*percentages"),
        (CLEAN + "0.4,0.4,good\n", "line 6: .* sum to 0.8"),
        (CLEAN + "nan,0.4,good\n", "line 6: .* sum to nan"),
        (CLEAN + "inf,-inf,good\n", "line 6: .*logits"),
        (CLEAN + "high,0.4,good\n", "line 6: .*'high', which is not a number"),
        (CLEAN + "0.5,0.5,goood\n", "line 6: .*Did you mean good"),
        (CLEAN.replace(",good", ",1"), "line 2: .*by name and not by position"),
        (NUMBERED.replace(",0\n", ",-1\n"), "has -1, which means no label, and never 0"),
        (FRAME.drop(columns="label").to_csv(index=False), "no column `label`"),
        (FRAME.drop(columns="prob_bad").to_csv(), "only prob_good"),
        (FRAME.assign(label="").to_csv(), "no row has a value"),
        ("0.25,0.75,good\n0.9,0.1,bad\n", "looks like data.*save them as one UTF-8 table with a header"),
        ("score,label\n0.5,1\n", "needs `label` and a `prob_<class>`"),
        ("confidence,correct\n75,1\n", "line 2: `confidence` is 75"),
    ],
)
def test_refusals_name_place_and_fix(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"a\.csv.*{message}"):
        calibration(tmp_path, content)


@pytest.mark.parametrize(
    "options",
    [{"bins": 0}, {"p": 0.5}, {"p": float("nan")}, {"binning": "size"}, {"trial": 1}, {"plot": "a.csv"}],
)
def test_wrong_options_are_refused_by_name(tmp_path, options):
    with pytest.raises(InputError, match=f"--{next(iter(options))} is"):
        calibration(tmp_path, CLEAN, **options)


def test_a_name_in_a_picture_stays_text(tmp_path):
    found = calibration(tmp_path, CLEAN, r"$\frac$ <b>.csv", plot=tmp_path / "out" / "a.svg")
    assert found["plots"] == [str(tmp_path / "out" / "a.svg")]
    assert "<b>" not in (tmp_path / "out" / "a.svg").read_text()
