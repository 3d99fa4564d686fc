from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import simulation
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower
from statsmodels.stats.proportion import proportion_confint
from support import cases, frame

from caldrift import CaldriftError, analyse, ece
from caldrift._compat import drift as released
from caldrift.analysis import drift, resampling, robustness
from caldrift.analysis.calibration import auroc, brier
from caldrift.analysis.intervals import contrast, intervals, noise_floor
from caldrift.analysis.summary import reliability, wrong_and_confident
from caldrift.questions.question import Question
from caldrift.studies.cdur import signatures
from caldrift.studies.cdur import tables as cdur

responses = st.lists(st.tuples(st.integers(0, 100), st.booleans()), min_size=1, max_size=40)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("case", cases("ece"), ids=lambda case: case["why"])
def test_ece_cases(case):
    assert ece(case["confidence"], case["correct"]) == pytest.approx(case["ece"])


@given(responses, st.integers(1, 100))
def test_ece_is_equation_6_in_exact_arithmetic_and_never_below_the_gap(pairs, bins):
    exact = Fraction(0)
    for low in range(bins):
        members = [(Fraction(p, 100), right) for p, right in pairs if min(p * bins // 100, bins - 1) == low]
        exact += Fraction(abs(sum(p - right for p, right in members)), len(pairs))
    confidence, correct = np.array(pairs).T / [[100], [1]]
    assert ece(confidence, correct, bins) == pytest.approx(float(exact))
    assert ece(confidence, correct, bins) >= abs(confidence.mean() - correct.mean()) - 1e-12


@pytest.mark.parametrize(
    "arguments", [([], []), ([0.5], [1, 0]), ([95], [1]), ([None], [1]), ([0.5], [2]), ([0.5], [1], 0)]
)
def test_ece_refuses_bad_input(arguments):
    with pytest.raises(CaldriftError):
        ece(*arguments)


@given(responses.filter(lambda pairs: len({right for _, right in pairs}) == 2))
def test_brier_and_auroc_match_scikit_learn(pairs):
    confidence, correct = np.array(pairs).T / [[100], [1]]
    assert auroc(confidence, correct) == pytest.approx(roc_auc_score(correct, confidence))
    assert brier(confidence, correct) == pytest.approx(brier_score_loss(correct, confidence))


def test_wilson_intervals_match_statsmodels():
    row = reliability(frame([0.9] * 10, [1] * 7 + [0] * 3), ["model"]).iloc[0]
    assert (row.low, row.high) == pytest.approx(proportion_confint(7, 10, method="wilson"), abs=1e-6)


def test_table3_is_a_mean_over_seeds_of_traps_only():
    trials = frame(
        [1, 0.5, 0.5, 0.2, None], [0, 1, 0, 1, None], seed=[1, 2, 2, 1, 1], category=["x", "x", "x", "easy", "x"]
    )
    row = cdur.table3(trials.assign(status=["ok"] * 4 + ["call failed"])).iloc[0]
    assert (row.n, row.left_out, row.ece, row.accuracy, row.gap) == (3, 1, 0.5, 0.25, 0.5)
    assert row.ece_sd == pytest.approx(0.5**0.5)


@pytest.mark.parametrize("questions", [60, 3000], ids=["few questions", "Poisson weights"])
def test_the_bootstrap_matches_scipys(rng, questions):
    trials = simulation.study(rng, [0.2], questions, seeds=1)
    ours = resampling.measures(resampling.bootstrap(simulation.sums_of(trials)[:, 0], rng, 2000))["ece"]
    reference = stats.bootstrap(
        (trials.confidence, trials.correct), ece, paired=True, n_resamples=2000, method="percentile", rng=rng
    )
    assert stats.ks_2samp(ours.round(9), reference.bootstrap_distribution.round(9)).pvalue > 0.001


def test_questions_are_the_unit_and_a_seed_repeats(rng):
    once = simulation.study(rng, [0.2], seeds=1)
    table, tenfold = intervals(once, ["model"]), intervals(pd.concat([once] * 10), ["model"])
    assert (tenfold.gap_high - tenfold.gap_low)[0] == pytest.approx((table.gap_high - table.gap_low)[0])
    assert table.equals(intervals(once, ["model"]))
    assert table.auroc_low[0] < table.auroc[0] < table.auroc_high[0]


@pytest.mark.parametrize("gap", [-0.3, 0.3])
def test_eces_lower_bound_is_never_below_the_gaps(rng, gap):
    row = intervals(simulation.study(rng, [gap], seeds=1), ["model"]).iloc[0]
    assert row.ece_low >= min(abs(row.gap_low), abs(row.gap_high)) > 0


def test_a_gap_of_doubtful_sign_does_not_lift_eces_lower_bound():
    right = [45, 55, 66, 76, 86]  # Of 100 at each level, which puts the gap 2.2 standard errors from zero.
    correct = np.concatenate([np.arange(100) < count for count in right]) * 1.0
    row = intervals(frame(np.repeat(simulation.LEVELS, 100), correct), ["model"]).iloc[0]
    assert row.gap_low > 0 == row.ece_low


def test_the_permutation_test_matches_scipys_exact_one(rng):
    trials = simulation.study(rng, [0.0, 0.3], questions=10, seeds=1)

    def change(first, second):
        return ece(trials.confidence[second], trials.correct[second]) - ece(
            trials.confidence[first], trials.correct[first]
        )

    rows = tuple(trials.index[trials.condition == condition].to_numpy() for condition in (0, 1))
    exact = stats.permutation_test(
        rows, lambda a, b: abs(change(a, b)), permutation_type="samples", alternative="greater"
    )
    found = contrast(simulation.sums_of(trials), (-1, 1), rng, 20_000)["ece"]
    assert (found["estimate"], found["p"]) == pytest.approx((change(*rows), exact.pvalue), abs=0.015)


@pytest.mark.parametrize("gap", [0.0, 0.3])
def test_intervals_cover_the_truth_even_at_zero_ece(rng, gap):
    assert min(simulation.coverage(rng, gap, studies=150, resamples=400).values()) >= 0.9


def test_with_no_drift_the_verdict_rarely_reports_one(rng):
    assert simulation.verdicts(rng, [0.2] * 4, studies=120, resamples=400).count(drift.NO_DRIFT) >= 112


@pytest.mark.parametrize(
    ("gaps", "shape"),
    [
        ([0.3, 0.1, 0.1, 0.3], "U-shaped"),
        ([0.1, 0.4, 0.2, 0.1], "inverted U"),
        ([0.1, 0.1, 0.3], "rising"),
        ([0.4, 0.1], "falling"),
    ],
)
def test_a_real_shape_is_found(rng, gaps, shape):
    trials = simulation.study(rng, gaps, questions=500).astype({"condition": "str"})
    row = released.verdicts(trials, released.comparisons(trials)).iloc[0]
    assert (row.verdict, gaps[int(row.best)]) == (shape, min(gaps))
    assert {str(at) for at, gap in enumerate(gaps) if gap > 0.25} <= set(row.gap_warning.split(", "))


def test_holm_power_and_the_noise_floor_match_references(rng):
    p = rng.random(9) / 5
    assert drift.holm(p) == pytest.approx(multipletests(p, method="holm")[1])
    assert robustness.questions_needed(0.05, 0.2) == np.ceil(TTestPower().solve_power(0.25, alpha=0.05, power=0.8))
    exact = stats.binom(50, 0.8).expect(lambda right: abs(right / 50 - 0.8))
    assert noise_floor(np.full(50, 0.8), rng, 20_000)[0] == pytest.approx(exact, abs=0.001)


@given(responses, responses)
def test_the_bounds_hold_whatever_the_missing_trials_would_have_said(seen, hidden):
    confidence, correct = np.array(seen + hidden).T / [[100], [1]]
    row = robustness.selection(
        frame(confidence, correct, status=["ok"] * len(seen) + ["truncated"] * len(hidden))
    ).iloc[0]
    truth = {"ece": ece(confidence, correct), "accuracy": correct.mean(), "gap": (confidence - correct).mean()}
    assert all(row[f"{name}_min"] - 1e-9 <= value <= row[f"{name}_max"] + 1e-9 for name, value in truth.items())


def test_lock_in_signatures_on_a_countable_case():
    trials = frame(
        [1.0] * 8, [0, 0, 0, 1, 0, 0, 0, 0], question_id=list("aaaabbbb"), condition=list("xxyy") * 2, seed=[1, 2] * 4
    )
    trials = trials.assign(
        answer=list("77718979"),
        answer_group=[1, 1, 1, 0, 1, 2, 3, 2],
        tempting=[1, 1, 1, 0, 0, 0, 0, 0],
        logprob=np.nan,
    )
    table = signatures.persistence(trials, [Question(name, "", answer_type="integer") for name in "ab"])
    assert table.estimate.to_list() == pytest.approx([3 / 6, 1 / 3, 3 / 7])
    assert table.chance[0] == pytest.approx(3 / 12)
    assert signatures.corrections(trials)[["pairs", "corrected", "introduced"]].iloc[0].to_list() == [4, 1, 0]


def test_the_chance_of_the_same_wrong_option_is_that_of_guessing(rng):
    questions = [Question(f"q{n}", "", answer_type="choice", choices=[f"{n}{c}" for c in "abcd"]) for n in range(300)]
    guess, asked = rng.integers(1, 4, 1200), np.arange(1200) // 4
    trials = frame(
        [1.0] * 1200, 0, question_id=[f"q{n}" for n in asked], condition=list("xxyy") * 300, seed=[1, 2] * 600
    )
    trials = trials.assign(answer=[questions[n].choices[g] for n, g in zip(asked, guess, strict=True)])
    table = signatures.persistence(trials.assign(answer_group=guess, tempting=np.nan), questions)[:2]
    assert table.chance.to_list() == pytest.approx([1 / 3, 1 / 3])
    assert ((table.low < table.chance) & (table.chance < table.high)).all()


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("widened", [False, True])
def test_short_floats_stay_on_their_edges(kind, widened):
    confidence = np.array([0.7] * 10 + [0.65] * 10, kind)
    if widened and kind is not np.float16:  # A widened float16 is another number: 0.9 becomes 0.8999.
        confidence = confidence.astype(float)
    assert ece(confidence, [1] * 10 + [0] * 10) == pytest.approx(0.475)
    assert len(wrong_and_confident(frame(np.array([0.9], np.float32), [0]))) == 1


def auroc_intervals(score, correct):
    """From both places that give one."""
    trials = frame(score, correct * 1.0)
    level = intervals(trials, ["model"]).loc[0, ["auroc", "auroc_low", "auroc_high"]]
    return tuple(level), resampling.auroc_interval(trials, "confidence", np.random.default_rng(0))


@pytest.mark.parametrize("right", [1, 2, 41, 42])
def test_auroc_has_no_interval_when_one_outcome_is_too_rare(rng, right):
    score, correct = rng.random(43), np.arange(43) < right
    for estimate, *bounds in auroc_intervals(score, correct):
        assert estimate == pytest.approx(roc_auc_score(correct, score))
        assert np.isnan(bounds).all()


def test_aurocs_interval_is_delongs_with_the_rarer_outcomes_degrees_of_freedom():
    score = np.r_[np.linspace(0.4, 0.6, 5), np.linspace(0, 1, 2000)]
    correct = np.arange(len(score)) >= 5
    wins = score[correct, None] > score[~correct]
    se = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    for estimate, low, high in auroc_intervals(score, correct):
        # A resample holds a varying number of wrong answers, which adds a little to the formula's variance.
        assert 1 <= (high - low) / (2 * stats.t.ppf(0.975, 4) * se) < 1.25
        assert (low + high) / 2 == pytest.approx(estimate)


def test_the_auroc_test_matches_delongs(rng):
    correct = rng.random(400) < 0.6
    scores = [(rng.normal(correct * shift, 1) / 12 + 0.5).round(2) for shift in (1.0, 0.6)]
    wins = [(s[correct, None] > s[~correct]) + (s[correct, None] == s[~correct]) / 2 for s in scores]
    change = wins[1] - wins[0]
    se = np.sqrt(sum(change.mean(axis).var(ddof=1) / change.shape[1 - axis] for axis in (0, 1)))
    responses = pd.concat(frame(score, correct * 1.0, condition=at) for at, score in enumerate(scores))
    row = analyse(responses).comparisons.set_index("measure").loc["auroc"]
    assert row.estimate == pytest.approx(roc_auc_score(correct, scores[1]) - roc_auc_score(correct, scores[0]))
    assert row.se == pytest.approx(se, rel=0.05)
    assert row.p == pytest.approx(2 * stats.norm.sf(abs(row.estimate) / se), abs=0.01)
