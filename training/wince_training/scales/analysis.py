"""`wince scales analyse`: runs each analysis that a table supports, and records why the others were skipped."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from wince.errors import WinceError
from wince.scales import MAX_LEVEL, Rule, Scale
from wince_training.scales import classifiers
from wince_training.scales.classifiers import ClassifierResult, LdaResult, SumResult
from wince_training.scales.clmm import fit_clmm
from wince_training.scales.errors import UnsupportedAnalysisError
from wince_training.scales.icc import Icc, compute_icc
from wince_training.scales.mca import Mca, compute_mca
from wince_training.scales.table import ScoreTable, list_regions

T = TypeVar("T")
MIN_FACTOR_LEVELS = 3  # of a random effect
MAX_ORDINAL_LEVELS = 11  # A unit with more distinct values is a measurement.
MIN_AGREEMENT_IMAGES = 5


class PainEffect(BaseModel):
    """The effect of pain on one unit, in log odds of a higher score."""

    pain: float
    standard_error: float
    thresholds: list[float]
    sd: dict[str, float]
    log_likelihood: float
    chi_squared: float
    p: float
    p_adjusted: float  # by Benjamini and Hochberg, across the units
    rows: int


class ModelAgreement(BaseModel):
    """The agreement between the model and the mean of the raters who had not seen its result."""

    spearman: float
    weighted_kappa: float
    model_minus_raters: float  # on the scale of 0 to 2
    images: int


class Analysis(BaseModel):
    rows: int
    animals: int
    missing: dict[str, int]  # by unit
    ignored_columns: list[str]
    skipped_lines: list[int]  # of the table: units, totals and footnotes
    icc: dict[str, Icc]
    clmm: dict[str, PainEffect]
    mca: Mca | None
    lda: LdaResult | None
    svm: ClassifierResult | None
    sum: SumResult | None
    agreement: dict[str, ModelAgreement]
    skipped: dict[str, str]  # the reason, by analysis

    def build_rule(self, source: str) -> Rule:
        """Convert the LDA to a decision rule. Raise `WinceError` unless it beats chance with no negative weight."""
        if self.lda is None:
            raise WinceError("bad_table", f"No rule was fitted, because {self.skipped['lda']}.")
        if not self.lda.beats_chance or min(self.lda.weights.values()) < 0:
            raise WinceError(
                "bad_table",
                f"No rule was saved: the scores do not rise significantly with pain (balanced accuracy "
                f"{self.lda.accuracy:.2f} on {self.lda.animals} animals, lowest weight "
                f"{min(self.lda.weights.values()):.2f}).",
            )
        return Rule(
            weights={unit: round(weight, 4) for unit, weight in self.lda.weights.items() if weight},
            cut_off=round(self.lda.cut_off, 4),
            clears_marked=False,
            source=f"Fitted on {source}: {self.lda.rows} scores of {self.lda.animals} animals. "
            f"Balanced accuracy {self.lda.accuracy:.2f}, leaving one animal out.",
        )


def analyse_scores(table: ScoreTable, scale: Scale | None) -> Analysis:
    """Run every analysis on `table`. `scale` maps units to the model's regions, for the agreement analysis."""
    rows, units, skipped = table.rows, table.units, dict[str, str]()

    def run_or_skip(name: str, analysis: Callable[[], T]) -> T | None:
        try:
            return analysis()
        except UnsupportedAnalysisError as error:
            skipped[name] = str(error)
            return None

    def run_for_each(name: str, keys: list[str], analysis: Callable[..., T]) -> dict[str, T]:
        return {key: result for key in keys if (result := run_or_skip(f"{name}.{key}", partial(analysis, rows, key)))}

    iccs, effects = run_for_each("icc", units, _compute_unit_icc), run_for_each("clmm", units, _estimate_pain_effect)
    adjusted_p_values = stats.false_discovery_control([effect.p for effect in effects.values()])
    for effect, p_adjusted in zip(effects.values(), adjusted_p_values, strict=True):
        effect.p_adjusted = float(p_adjusted)
    complete = rows.dropna(subset=units)
    labelled = complete.dropna(subset=["pain"])
    arrays = labelled[units].to_numpy(), labelled.pain.to_numpy() == 1, pd.factorize(labelled.animal, sort=True)[0]
    return Analysis(
        rows=len(rows),
        animals=rows.animal.nunique(),
        missing=rows[units].isna().sum().to_dict(),
        ignored_columns=table.ignored_columns,
        skipped_lines=[row.line_number for row in table.skipped_rows],
        icc=iccs,
        clmm=effects,
        mca=run_or_skip("mca", lambda: compute_mca(_convert_to_levels(complete[units]).astype(str), complete.pain)),
        lda=run_or_skip("lda", lambda: classifiers.evaluate_lda(*arrays, units)),
        svm=run_or_skip("svm", lambda: classifiers.evaluate_svm(*arrays)),
        sum=run_or_skip("sum", lambda: classifiers.evaluate_sum(*arrays)),
        agreement=run_for_each("agreement", list_regions(scale), partial(_compute_model_agreement, scale)),
        skipped=skipped,
    )


def _compute_unit_icc(rows: pd.DataFrame, unit: str) -> Icc:
    """Without an `image` column, each pair of an animal and a pain label counts as one image."""
    if rows.rater.isna().all():
        raise UnsupportedAnalysisError("the table has no `rater` column")
    if rows.image.isna().all():
        if rows.duplicated(["animal", "pain", "rater"]).any():
            raise UnsupportedAnalysisError(
                "a rater scored one animal several times, and no `image` column says which scores go together"
            )
        rows = rows.assign(image=rows.animal + rows.pain.fillna(-1).astype(str))
    means = rows.dropna(subset=[unit]).groupby(["image", "rater"], as_index=False)[unit].mean()
    return compute_icc(means[unit].to_numpy(), means.image.to_numpy(), means.rater.to_numpy())


def _estimate_pain_effect(rows: pd.DataFrame, unit: str) -> PainEffect:
    rows = rows.dropna(subset=[unit, "pain"])
    if rows.pain.nunique() < 2 or rows[unit].nunique() < 2:
        raise UnsupportedAnalysisError("it needs scores that vary, of animals with and without pain")
    levels = _convert_to_levels(rows[[unit]])[unit]
    lowest, highest = levels.groupby(rows.pain).min(), levels.groupby(rows.pain).max()
    if lowest.max() >= highest.min() and (levels.nunique() > 2 or (lowest == highest).any()):
        raise UnsupportedAnalysisError("pain separates the scores perfectly, so its effect has no finite estimate")
    candidates = {name: pd.factorize(rows[name], sort=True)[0] for name in ("animal", "rater")}
    factors = {name: codes for name, codes in candidates.items() if MIN_FACTOR_LEVELS <= len(set(codes)) < len(rows)}
    if not factors:
        raise UnsupportedAnalysisError(
            f"a random effect needs repeated scores of {MIN_FACTOR_LEVELS} animals, or by as many raters"
        )
    full, null = (fit_clmm(levels, rows[columns].to_numpy(), factors) for columns in (["pain"], []))
    chi_squared = max(2 * (full.log_likelihood - null.log_likelihood), 0)
    return PainEffect(
        pain=full.coefficients[0],
        standard_error=full.standard_errors[0],
        thresholds=full.thresholds.tolist(),
        sd=full.stds,
        log_likelihood=full.log_likelihood,
        chi_squared=chi_squared,
        p=(p := stats.chi2.sf(chi_squared, 1)),
        p_adjusted=p,
        rows=len(rows),
    )


def _convert_to_levels(scores: pd.DataFrame) -> pd.DataFrame:
    if (scores % 1 != 0).any(axis=None) or (scores.nunique() > MAX_ORDINAL_LEVELS).any():
        raise UnsupportedAnalysisError("it needs each rater's own levels, and these are averages or measurements")
    return scores.astype(int)


def _compute_model_agreement(scale: Scale | None, rows: pd.DataFrame, region: str) -> ModelAgreement:
    if rows[column := f"model_{region}"].isna().all():
        raise UnsupportedAnalysisError("the table has no model scores for the region")
    if not (units := [unit.name for unit in scale.units if unit.region == region] if scale else []):
        raise UnsupportedAnalysisError("no unit is mapped to the region. Name the scale with --scale")
    blind = rows[~rows.saw_verdict_first]
    pairs = pd.DataFrame({"raters": blind[units].mean(axis=1), "model": blind[column] * MAX_LEVEL}).dropna()
    pairs = pairs.groupby(blind.image).mean()
    if len(pairs) < MIN_AGREEMENT_IMAGES or (pairs.nunique() < 2).any():
        raise UnsupportedAnalysisError(
            f"it needs blind scores that vary, of {MIN_AGREEMENT_IMAGES} images that the model scored"
        )
    rounded = np.floor(pairs + 0.5).astype(int)
    kappa = cohen_kappa_score(
        rounded.raters, rounded.model, labels=[0, 1, 2], weights="quadratic", replace_undefined_by=0.0
    )
    return ModelAgreement(
        spearman=stats.spearmanr(pairs.raters, pairs.model).statistic,
        weighted_kappa=kappa,
        model_minus_raters=(pairs.model - pairs.raters).mean(),
        images=len(pairs),
    )
