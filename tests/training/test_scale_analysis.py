"""`wince scales analyse`, against published values and the output of `reference/mice.R`."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pytest import approx
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from support.commands import run_wince
from support.paths import REPOSITORY_ROOT
from wince import WinceError
from wince.scales import list_scales
from wince_training.scales import classifiers
from wince_training.scales.analysis import analyse_scores
from wince_training.scales.clmm import fit_clmm
from wince_training.scales.icc import compute_icc
from wince_training.scales.mca import compute_mca
from wince_training.scales.table import ScoreTable

R_RESULTS = json.loads((REPOSITORY_ROOT / "tests/reference/mice.json").read_text())
CANONICAL_CSV = "animal,rater,pain,eye_narrowing,ears\nA1,r1,0,0.5,\nA1,r2,1,2,1\nB2,r1,,1,0\n"


def test_icc_matches_shrout_and_fleiss(public_data):
    table = pd.read_csv(public_data / "scores/shrout_fleiss.csv").melt("subject")
    actual = compute_icc(table.value.to_numpy(float), table.subject, table.variable)
    assert (actual.single, actual.value, actual.low, actual.high) == approx((0.290, 0.620, 0.071, 0.927), abs=0.001)


def test_clmm_matches_r_ordinal_on_the_wine_data(public_data):
    table = pd.read_csv(public_data / "scores/wine.csv")
    fixed_effects = np.column_stack([table.temp == "warm", table.contact == "yes"]).astype(float)
    actual = fit_clmm(table.rating, fixed_effects, {"judge": table.judge})
    assert (*actual.coefficients, actual.stds["judge"]) == approx((3.062, 1.833, 1.135), abs=0.001)
    assert actual.log_likelihood == approx(-81.53, abs=0.005)


def test_mca_matches_factominer_on_the_poison_data(public_data):
    table = pd.read_csv(public_data / "scores/poison.csv")
    assert compute_mca(table.iloc[:, 4:15], table.Age * np.nan).eigenvalues[:3] == approx(
        [0.33523, 0.12914, 0.10735], abs=1e-5
    )


def test_analysis_of_the_mice_data_matches_r(public_data, tmp_path):
    actual = json.loads(run_wince("scales", "analyse", public_data / "scores/mice.csv", "--json", cwd=tmp_path).stdout)
    for kind in ("icc", "clmm"):
        for unit, expected in R_RESULTS[kind].items():
            for name, value in expected.items():
                assert actual[kind][unit][name] == approx(value, abs=0.001), (kind, unit, name)
    assert actual["mca"]["eigenvalues"] == approx(R_RESULTS["mca"]["eigenvalues"], abs=1e-5)
    assert [actual[name]["accuracy"] for name in ("lda", "svm", "sum")] == approx([0.79, 0.79, 0.75], abs=0.01)
    assert (tmp_path / "wince-analysis/analysis.html").read_text().count("<img") == 4


def test_shipped_cattle_rule_is_reproduced_from_the_bull_scores(public_data, tmp_path):
    process = run_wince(
        "scales", "analyse", public_data / "scores/bulls.csv", "--scale", "cattle", "--save-rule", cwd=tmp_path
    )
    assert (tmp_path / "wince-data/scales/cattle.json").exists(), process.stderr
    assert list_scales(tmp_path / "wince-data")["cattle"] == list_scales(tmp_path)["cattle"]
    assert "these are averages" in (tmp_path / "wince-analysis/analysis.html").read_text()


def test_lda_matches_scikit_learn():
    random = np.random.default_rng(0)
    pain = np.arange(400) % 2 == 1
    scores = random.normal(pain[:, None] * 0.9, 1, (400, 2))
    weights, cut_off = classifiers.fit_best_subset(scores, pain, np.arange(400) // 10)
    expected = LinearDiscriminantAnalysis("lsqr", priors=[0.5, 0.5]).fit(scores, pain)
    assert (*weights, -cut_off) == approx((*expected.coef_[0], *expected.intercept_), abs=1e-4)


def test_subset_selection_on_noise_stays_at_chance():
    random, pain = np.random.default_rng(0), np.arange(16) % 2 == 1
    tables = (random.integers(0, 3, (16, 6)).astype(float) for _ in range(12))
    fits = [classifiers.evaluate_lda(scores, pain, np.arange(16), list("abcdef")) for scores in tables]
    assert np.mean([fit.accuracy for fit in fits]) < 0.56
    assert not any(fit.beats_chance for fit in fits)


@pytest.mark.parametrize(
    "text",
    [
        CANONICAL_CSV.replace(",", ";").replace(".", ","),
        "Scores of 2026\n\n" + CANONICAL_CSV.replace("\nB2", "\n,,,,\n\nB2"),
        CANONICAL_CSV.upper().replace("EYE_NARROWING", "Eye narrowing").replace("A1,R2", "a1,r2"),
        CANONICAL_CSV.replace("0.5,\n", "0.5,NA\n").replace("r2,1,2,1", "r2,Yes,2.0,1"),
        CANONICAL_CSV + "Total,,,3.5,1\n",
        CANONICAL_CSV.replace("\n", "\n-,-,-,(0-2),0-2\n", 1),
        None,
    ],
)
def test_table_variant_parses_as_the_canonical_table(tmp_path, text):
    (tmp_path / "canonical.csv").write_text(CANONICAL_CSV)
    if text:
        (tmp_path / "variant").write_text(text)
    else:
        workbook = openpyxl.Workbook()
        workbook.active.append(["Notes on the study"])
        sheet = workbook.create_sheet()
        for row in (
            CANONICAL_CSV.split()[0].split(","),
            ["A1", "r1", 0, 0.5],
            ["A1", "r2", 1, 2, 1],
            ["B2", "r1", None, 1, 0],
        ):
            sheet.append(row)
        workbook.save(tmp_path / "variant")
    pd.testing.assert_frame_equal(
        *(ScoreTable.from_file(tmp_path / name, None).rows for name in ("canonical.csv", "variant"))
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CANONICAL_CSV.replace("0.5", "0,5") + "C3,r1,0,0,5,1\n", "more cells than the heading"),
        (CANONICAL_CSV.replace("0.5", "l"), "Line 2: `eye_narrowing` is `l`"),
        (CANONICAL_CSV.replace("0.5", "-1"), "Line 2: `eye_narrowing` is `-1`"),
        (CANONICAL_CSV.replace("r2,1", "r2,2"), "Line 3: `pain` is `2`"),
        (CANONICAL_CSV.replace("rater", "x1").replace("r1", "1").replace("r2", "2"), "unclear .* `x1`"),
        (CANONICAL_CSV.replace("rater", "Eye narrowing"), "Two columns"),
        (CANONICAL_CSV.replace("animal", "ID"), "`animal` column"),
    ],
)
def test_invalid_score_table_raises_an_error_with_the_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(WinceError, match=message):
        ScoreTable.from_file(tmp_path / "a.csv", None)


@pytest.mark.parametrize("eyes", ["0", "{pain}", "{pain}{pain}", ""])
def test_unsupported_analysis_is_skipped(tmp_path, eyes):
    lines = [f"{n // 4},{n % 2},{n // 2 % 2},{n % 3},{eyes.format(pain=n // 2 % 2)}" for n in range(40)]
    (tmp_path / "a.csv").write_text("\n".join(["animal,rater,pain,ears,eyes", *lines]))
    actual = analyse_scores(ScoreTable.from_file(tmp_path / "a.csv", None), None)
    assert list(actual.clmm) == ["ears"]
    assert "clmm.eyes" in actual.skipped or actual.ignored_columns == ["eyes"]


def test_design_columns_are_not_units_and_omissions_are_reported(tmp_path):
    (path := tmp_path / "a.csv").write_text("animal,group,Time point,ear temp,pain,Ears,x1\n-,-\n1,0,2,38,1,2,\n")
    table = ScoreTable.from_file(path, None)
    assert (table.units, table.ignored_columns) == (["ears"], ["group", "time_point", "ear_temp", "x1"])
    assert table.skipped_rows == [(2, "-, -")]
    assert ScoreTable.from_file(path, None, unit_names=["Time point"]).units == ["time_point"]
