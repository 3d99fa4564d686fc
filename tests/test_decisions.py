import numpy as np
import pandas as pd
import pytest
import simulation
from caldrift.collect.importer import ImportSettings, import_responses
from scipy import stats
from sklearn.isotonic import IsotonicRegression

from caldrift import CaldriftError, Recalibrator, analyse
from caldrift.analysis.decisions import budget, recalibration, thresholds
from caldrift.analysis.decisions.budget import Choice
from caldrift.analysis.decisions.recalibration import Repair
from caldrift.analysis.decisions.thresholds import Acceptance
from caldrift.cli import main


def table_of(*conditions, questions=400):
    """Each condition is a function from a question's luck, which runs from 0 to 1, to (confidence, correct)."""
    luck = np.random.default_rng(0).permutation(questions) / questions
    columns = [dict(zip(("confidence", "correct"), condition(luck), strict=True)) for condition in conditions]
    return pd.concat(
        pd.DataFrame({"question_id": range(questions), "condition": at, **values}) for at, values in enumerate(columns)
    )


def flat(confidence, accuracy):
    return lambda luck: (confidence, luck < accuracy)


def knowing(accuracy, wrong=0.0):
    return lambda luck: (np.where(luck < accuracy, 1.0, wrong), luck < accuracy)


def quickly(table):
    return analyse(table, resamples=300)


@pytest.mark.parametrize(
    ("conditions", "verdict", "choice", "said"),
    [
        ([flat(0.5, 0.5), flat(0.8, 0.795), flat(0.8, 0.8)], Choice.CHOSEN, 1, "worse in accuracy than 2"),
        ([flat(0.5, 0.5), flat(0.8, 0.8)], Choice.CHOSEN, 1, "any cheaper one is worse"),
        ([flat(0.8, 0.8), flat(0.5, 0.5)], Choice.CHOSEN, 0, "which budget? 0"),
        ([knowing(0.5), flat(1.0, 0.7)], Choice.TRADE_OFF, None, "1 is the most accurate, 0 has the best Brier"),
        ([flat(0.5, 0.5)], Choice.UNTESTABLE, None, "not two budgets"),
    ],
)
def test_which_budget(conditions, verdict, choice, said):
    (found,) = budget.findings(quickly(table_of(*conditions)).budget_choice)
    assert (found.verdict, None if pd.isna(found.choice) else found.choice) == (verdict, choice)
    assert said in str(found)


def test_the_cheapest_is_by_tokens_and_its_risk_is_the_intervals_end():
    table = table_of(flat(0.8, 0.8), flat(0.8, 0.795))
    result = quickly(table.assign(tokens=500 - 400 * table.condition))
    row, change = result.budget_choice.iloc[0], result.comparisons.set_index("measure").loc["accuracy"]
    assert (row.choice, row.accuracy_loss, row.accuracy_loss_high) == pytest.approx((1, 0.005, -change.low))


def test_the_bound_is_clopper_pearsons_and_copies_add_nothing():
    table = table_of(flat(0.9, 0.9), questions=100)
    exact = stats.binomtest(90, 100, alternative="greater").proportion_ci().low
    assert [analyse(pd.concat([table] * n)).risk_coverage.low[0] for n in (1, 5)] == pytest.approx([exact] * 2)


def test_a_threshold_or_the_reason_for_none():
    result = quickly(table_of(flat(1.0, 0.9), knowing(0.6, wrong=0.7)))
    chosen = result.thresholds()
    assert chosen[["threshold", "coverage", "accuracy"]].fillna(-1).to_numpy().tolist() == [[-1, 0, -1], [1, 0.6, 1]]
    (some,), (none,) = (thresholds.findings(result.thresholds(accuracy)) for accuracy in (0.95, 0.999))
    assert (some.verdict, none.verdict) == (Acceptance.FOUND, Acceptance.NONE)
    assert "1 or more at 1 (60% of answers). No threshold reaches it at 0." in str(some)
    assert "No threshold of confidence reaches 99.9% accuracy. The most that any can promise is 98%." in str(none)
    with pytest.raises(CaldriftError, match="not 95"):
        result.thresholds(95)


@pytest.mark.parametrize("copies", [1, 4])
def test_the_promised_accuracy_holds_on_new_questions(copies):
    broken, found = simulation.promises(np.random.default_rng(0), studies=120, questions=1500, copies=copies)
    assert broken <= 0.05
    assert found > 0.5


@pytest.mark.parametrize(
    ("conditions", "verdict", "said"),
    [
        ([knowing(0.5, wrong=0.9)] * 2, Repair.INFORMATIVE, "is of use. No map from another budget"),
        ([flat(1.0, 0.1), flat(1.0, 0.6)], Repair.LIKE_A_CONSTANT, "A map fitted at 0 does detectably worse"),
        ([flat(0.6, 0.6)], Repair.NO_GAIN, "no detectable gain"),
    ],
)
def test_can_the_confidence_be_corrected(conditions, verdict, said):
    (found,) = recalibration.findings(quickly(table_of(*conditions)).recalibration)
    assert found.verdict is verdict
    assert said in str(found)


def test_a_map_is_never_scored_on_the_questions_that_it_was_fitted_on():
    # Every fitted point is a lucky guess, so only a leak could beat the constant.
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"question_id": range(20), "condition": 0, "confidence": np.arange(20) / 20})
    rows = pd.concat(analyse(noise.assign(correct=rng.random(20) < 0.5)).recalibration for _ in range(25))
    assert rows.gain_over_constant.mean() < 0


def test_a_map_matches_scikit_learn_and_survives_a_file(home):
    table = simulation.study(np.random.default_rng(0), [0.2], 200)
    analyse(table).recalibrator(0).save(home / "map.csv")
    loaded, grid = Recalibrator.load(home / "map.csv"), np.linspace(0, 1, 21)
    reference = IsotonicRegression(out_of_bounds="clip").fit(table.confidence, table.correct)
    assert loaded(grid) == pytest.approx(reference.predict(grid))
    assert np.isnan(Recalibrator((0.9,), (0.5,))([np.nan])).all()
    (home / "other.csv").write_text("a,b\n1,2\n")
    for refused in (
        lambda: loaded(85),
        lambda: Recalibrator.load(home / "other.csv"),
        lambda: analyse(table).recalibrator(7),
    ):
        with pytest.raises(CaldriftError):
            refused()


def silent_on_hard_ones(luck):
    return np.where(luck < 0.7, 0.7, np.nan), luck < 0.7


@pytest.mark.parametrize("column", ["condition", "model"])
@pytest.mark.parametrize(
    ("candidate", "questions", "status", "said"),
    [
        (flat(0.7, 0.7), 400, 0, "PASS"),
        (flat(0.7, 0.7), 20, 1, "FAIL: the data cannot rule out"),
        (flat(0.5, 0.5), 400, 1, "worse      {}, accuracy"),
        (flat(0.83, 0.7), 400, 1, "{}, ECE: a loss of +0.130"),
        (silent_on_hard_ones, 400, 1, "worse      {}, usable responses"),
    ],
    ids=["the same", "too few", "less accurate", "overconfident", "silent"],
)
def test_check_passes_only_what_is_shown_to_be_no_worse(home, capsys, column, candidate, questions, status, said):
    table = table_of(flat(0.7, 0.7), candidate, questions=questions)
    table.assign(condition="all", model="all").assign(**{column: table.condition.map({0: "old", 1: "new"})}).to_csv(
        home / "r.csv", index=False
    )
    import_responses(ImportSettings(file=str(home / "r.csv"), run="r"))
    assert main(["check", "RUN=r", "BASELINE=old", "CANDIDATE=new"]) == status
    assert said.format("all") in capsys.readouterr().out
    assert main(["check", "RUN=r", "BASELINE=old", "CANDIDATE=newer"]) == 1
    assert "(old, new)" in capsys.readouterr().err
