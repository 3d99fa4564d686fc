"""What a large hosted run meets on its first day: flagged prompts, cold starts and a model that is replaced."""

import json

import pytest
from aiohttp import web
from scripted import CHECKS, completion, failure, is_check, messages_of
from support import assert_complete, raw_lines, run, trials_of

from caldrift import paths
from caldrift.client.cache import Cache, cache_key
from caldrift.collect.store import draw_of
from caldrift.readers.questions.sets import select

FLAGS = {
    "invalid_prompt": (400, {"code": "invalid_prompt"}),
    "bio_policy": (400, {"code": "bio_policy"}),
    "cyber_policy": (400, {"code": "cyber_policy"}),
    "Azure": (400, {"code": "content_filter"}),
    "OpenRouter's refusal": (400, {"code": 400, "metadata": {"error_type": "refusal"}}),
    "inside a 200": (200, {"code": 403, "metadata": {"error_type": "content_policy_violation"}}),
    "moderation": (403, {"code": 403, "metadata": {"reasons": ["x"], "flagged_input": "3 per day"}}),
    "guardrail": (403, {"code": 403, "message": "Request blocked: prompt injection patterns detected"}),
}


def failing_on(questions, status, error):
    texts = {question.text for question in questions}
    return lambda body: failure(status, **error) if texts & {text for _, text in messages_of(body)} else None


@pytest.mark.parametrize("flag", FLAGS)
def test_a_flagged_prompt_is_a_refusal_that_is_stored_and_not_asked_again(server, flag):
    server.script = failing_on(select("traps", 2)[:1], *FLAGS[flag])
    assert all("4 of 8 trials are usable (4 refused)" in run(server, n_questions=2) for _ in range(2))
    assert len(server.seen) == CHECKS + 4 + 11
    assert f" {10 * (CHECKS + 11)} input" in run(server, n_questions=2)


def test_a_guardrail_on_spending_is_no_refusal(server):
    server.script = failing_on(select("traps", 1), 403, {"code": 403, "message": "Request blocked: budget exceeded"})
    assert "4 failed" in run(server, n_questions=1)
    server.script = None
    run(server, n_questions=1)
    assert_complete(4)


def test_a_filters_verdict_is_not_cached(server):
    server.script = failing_on(select("traps", 1), *FLAGS["guardrail"])
    run(server, n_questions=1, run="blocked")
    server.script = None
    run(server, n_questions=1)
    assert_complete(4)


@pytest.mark.parametrize("status", [400, 500])
def test_two_bad_questions_never_block_a_run_and_a_stuck_one_finishes(server, status):
    bad, given = select("traps", 6)[:2], {"n_questions": 6, "retries": 0, "concurrency": 1}
    server.script = failing_on(bad, status, {"message": "no"})
    assert "24 failed" in run(server, seeds="1-3", **given)
    assert "32 failed" in run(server, seeds="1-4", **given)
    server.script = failing_on(bad, *FLAGS["invalid_prompt"])
    run(server, seeds="1-4", **given)
    assert trials_of().status.value_counts().to_dict() == {"ok": 64, "refused": 32}


def test_one_questions_many_trials_do_not_pass_for_a_dead_server(server):
    server.script = failing_on(select("sacd", 2)[:1], 500, {})
    assert "22 failed" in run(server, study="sacd", turns=20, n_questions=2, retries=0, concurrency=1)


def test_a_condition_that_is_refused_is_warned_of_at_once_and_at_the_end(server, capsys):
    server.script = lambda body: completion(None, refusal="No.") if "brief 2–3" in str(body) else None
    summary = run(server, n_questions=8)
    assert "24 of 32 trials are usable (8 refused)" in summary
    assert [line[:39] for line in summary.splitlines() if "Warning" in line] == [
        "Warning: 8 of 8 trials at light were re"
    ]
    assert capsys.readouterr().err.count("Warning: most trials at light are being refused") == 1


@pytest.mark.parametrize("usage", [None, {"completion_tokens": 0}, {"completion_tokens": 1}])
def test_an_empty_reply_is_asked_for_again(server, usage):
    server.script = lambda _: completion("", usage) if len(server.seen) % 3 else None
    run(server, n_questions=1, concurrency=1)
    assert_complete(4)
    assert len(raw_lines()) == 11


@pytest.mark.parametrize(("tokens", "status"), [(0, "call failed"), (1, "no answer")])
def test_a_reply_that_stays_empty_never_returns_in_a_later_run(server, tokens, status):
    server.script = lambda body: None if is_check(body) else completion("", {"completion_tokens": tokens})
    run(server, n_questions=1, retries=2, run="cold")
    assert set(trials_of("cold").status) == {status}
    server.script = None
    run(server, n_questions=1)
    assert_complete(4)


def test_an_empty_reply_that_was_paid_for_is_counted_and_not_asked_for_again(server):
    server.script = lambda body: None if is_check(body) else completion("", {"completion_tokens": 40})
    assert f"Spent so far: {CHECKS + 4} calls" in run(server, n_questions=1)
    assert len(server.seen) == CHECKS + 4


def test_an_empty_reply_that_an_earlier_release_cached_is_passed_over(server):
    run(server, n_questions=1, run="earlier")
    line, cache = raw_lines("earlier")[0], Cache(paths.cache())
    key = cache_key(f"{server.url}/chat/completionsNone", line["request"], draw_of(line))
    cache.put(key, json.loads(completion("").text))
    cache.close()
    assert "10 replies came from the cache" in run(server, n_questions=1)
    assert_complete(4)


def test_two_versions_of_a_model_are_named(server, capsys):
    def script(_):
        body = json.loads(completion('{"answer": 1, "confidence": 1}').text)
        return web.json_response(body | {"model": "toy-may" if len(server.seen) <= CHECKS + 11 else "toy-june"})

    server.script = script
    assert "versions" not in run(server, n_questions=1)
    pooled = "2 versions, which the results pool: 'toy-may' (11 replies), 'toy-june' (22 replies)"
    assert all(pooled in run(server) for _ in range(2))
    assert capsys.readouterr().err.count("now answers as 'toy-june', but began as 'toy-may'") == 1
