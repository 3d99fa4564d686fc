import asyncio

import numpy as np
import pandas as pd
import pytest
from scripted import messages_of, schema_of
from support import run, trials_of

from caldrift import CaldriftError, cabstop, outputs
from caldrift.collect import manifest
from caldrift.collect.validate.trials import validate
from caldrift.readers.questions.sets import select
from caldrift.studies.cabstop import policies, stopping
from caldrift.studies.cabstop.protocol import agreement, should_stop
from caldrift.studies.cdur import lockin


def live(server, question="How many?", **options):
    return cabstop(
        question, "compatible/toy", base_url=server.url, **{"answer_type": "integer", "interval": 8} | options
    )


def words(count):
    return "".join(f" w{n}" for n in range(count))


def test_one_chain_is_continued_and_probes_stay_out_of_it(server):
    result = live(server, delta=1)
    assert [point.reasoning for point in result.trace] == [words(8), words(16), words(20)]
    assert (result.budget, result.reason, result.continuation) == (20, "chain ended", "prefill")
    assert all(len(point.samples) == 5 for point in result.trace)
    chain_calls = [messages_of(seen.body) for seen in server.seen[3:] if not schema_of(seen.body)]
    assert [messages[2:] for messages in chain_calls] == [[], [("assistant", words(8))], [("assistant", words(16))]]


def test_a_server_that_starts_again_is_caught(server):
    server.continues = False
    assert live(server, delta=1, max_tokens=16).continuation == "prompted"
    with pytest.raises(CaldriftError, match="starts a reply again"):
        live(server, continuation="prefill")
    run(server, study="cabstop", max_tokens=8)
    assert manifest.read("mine")["models"]["compatible/toy"]["continuation"] == "prompted"


def test_a_budget_that_is_no_multiple_of_the_interval(server):
    result = live(server, delta=1, max_tokens=13)
    assert ([point.tokens for point in result.trace], result.reason) == ([8, 13], "max budget")


def test_the_estimator_can_be_replaced_inside_a_running_loop(server):
    async def verifier(question, reasoning, answer):
        return 0.0 if "w15" in reasoning else 1.0

    async def notebook_cell():
        return live(server, estimator=verifier)

    result = asyncio.run(notebook_cell())
    assert (result.budget, result.reason, result.trace[-1].samples) == (16, "gap", ())
    with pytest.raises(CaldriftError, match="not a probability"):
        live(server, estimator=lambda *_: 70)


def test_an_unreadable_probe_neither_stops_nor_is_returned(server):
    server.script = lambda body: "Quite sure." if "how confident" in str(body) and "w8" in str(body) else None
    result = live(server, estimator=lambda question, reasoning, answer: float("w8" not in reasoning))
    assert [point.confidence is None for point in result.trace] == [False, True, True]
    assert (result.reason, result.confidence) == ("chain ended", result.trace[0].confidence)


def test_agreement_is_the_graders_and_the_threshold_is_strict():
    assert agreement("1/2", ["0.5", "2/4", "one half", "1/3", None]) == 0.6
    assert (should_stop(0.8, 0.7, 0.1), should_stop(0.81, 0.7, 0.1), should_stop(None, 0.0, 0.1)) == (
        False,
        True,
        False,
    )


@pytest.mark.parametrize(("chain", "max_tokens"), [(20, 64), (24, 64), (99, 20)])
def test_the_replay_stops_where_the_live_function_does(server, chain, max_tokens):
    server.chain = chain
    run(server, study="cabstop", n_questions=5, interval=8, max_tokens=max_tokens)
    outputs.save("mine", "trials", trials_of())
    chains, budgets = policies.complete_chains(outputs.load("mine", "trials")), set()
    for delta in (0.1, 0.5):
        replayed = policies.replay(chains, delta).set_index("question_id")
        for question in select("traps-only", 5):
            result, row = live(server, question, delta=delta, max_tokens=max_tokens), replayed.loc[question.id]
            assert (result.budget, result.answer, result.confidence) == (row.budget, row.answer, row.confidence)
            assert result.budget + sum(point.probe_tokens for point in result.trace) == row.tokens
            budgets.add(result.budget)
    assert len(budgets) > 1


def test_a_chain_whose_recording_broke_off_is_not_replayed(server):
    for cap in (4 + 7 + 8, 4 + 7 + 8 + 8 + 5):  # After a whole checkpoint, and within the last one's samples.
        run(server, study="cabstop", n_questions=1, interval=8, max_tokens=64, max_calls=cap)
        assert policies.complete_chains(validate("mine").trials).empty


def made_up_chains():
    rng, rows = np.random.default_rng(0), 80 * 4
    agreeing = rng.integers(6, size=rows) / 5
    fixed = {"model": "m", "category": "x", "seed": 1, "status": "ok", "probe_tokens": 10, "sample_tokens": 50}
    trials = pd.DataFrame({"question_id": [f"q{n // 4}" for n in range(rows)], "turn": np.arange(rows) % 4, **fixed})
    return trials.assign(
        tokens=trials.turn * 8.0, confidence=0.9, agreement=agreeing, correct=(rng.random(rows) < agreeing) * 1.0
    )


def test_tuning_never_sees_the_held_out_grades():
    trials = made_up_chains()
    flipped = trials.assign(correct=trials.correct.where(~policies.held_out(trials), 1 - trials.correct))
    first, second = (stopping.replay_all(table, 8) for table in (trials, flipped))
    rules = first.outcomes.policy != stopping.RANDOM  # A baseline, whose median draw is found by its grades.
    assert first.outcomes[rules][["policy", "turn", "confidence"]].equals(
        second.outcomes[rules][["policy", "turn", "confidence"]]
    )
    assert first.choices.iloc[0].to_list()[1:3] == [40, 40]
    table = stopping.policy_table(first.outcomes).set_index("policy")
    assert table.tokens["random stop"] == pytest.approx(table.tokens["CABStop"], rel=0.05)
    assert (table.tokens["no reasoning"], table.tokens["full chain"]) == (10, 34)
    assert table.ece["CABStop, recalibrated"] < table.ece["CABStop"] / 2


def test_the_failure_cases_are_counted():
    chains = made_up_chains().head(8)
    chains = chains.assign(
        confidence=[1, 1, 1, 1, 1, 0.9, 0.5, 0.5], agreement=[1, 1, 1, 1, 1, 0.2, 0.6, 0.6], correct=0
    )
    assert policies.failure_cases(chains)[["chains", "of"]].to_numpy().tolist() == [[1, 2], [1, 2], [1, 2], [1, 2]]


def test_the_simulator_against_closed_forms():
    steady = lockin.simulate(lockin.LockIn(start=0.7, ceiling=0.7, error=0.4), chains=20_000, max_tokens=128).curves()
    assert steady.confidence.to_numpy() == pytest.approx(0.7, abs=0.005)
    assert steady.accuracy.nunique() == 1
    fixing = lockin.simulate(
        lockin.LockIn(correction=0.2, fade=np.inf), chains=20_000, step=50, max_tokens=300
    ).curves()
    assert fixing.accuracy.iloc[-1] == pytest.approx(1 - 0.4 * 0.8**3, abs=0.01)
    assert (
        lockin.simulate(lockin.LockIn(), 50, seed=1)
        .curves()
        .equals(lockin.simulate(lockin.LockIn(), 50, seed=1).curves())
    )


def test_the_u_shape_needs_a_gap_that_first_closes():
    shapes = [lockin.propositions(lockin.simulate(lockin.LockIn(start=start)))["3.3 U shape"] for start in (0.3, 0.7)]
    assert shapes == [True, False]
