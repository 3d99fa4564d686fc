"""Caps that hold whatever a server reports, and replies that are paid for once."""

import asyncio
import json
import re
import shutil

import pytest
from scripted import Server, cap_of, completion, is_check, schema_of
from support import assert_complete, make, raw_lines, run, settings_for, trials_of

from caldrift import CaldriftError, paths
from caldrift.collect.collector import describe
from caldrift.collect.store import call_files

USAGES = {  # What the server reports of `shown` tokens of reply and `hidden` tokens of thinking.
    "cost 0": lambda shown, hidden: {"completion_tokens": shown + hidden, "cost": 0},
    "cost NaN": lambda shown, hidden: {"completion_tokens": shown + hidden, "cost": float("nan")},
    "cost below 0": lambda shown, hidden: {"completion_tokens": shown + hidden, "cost": -1},
    "text": lambda shown, hidden: {"prompt_tokens": "10", "completion_tokens": str(shown + hidden), "cost": "0"},
    "none": lambda shown, hidden: None,
    "zeros": lambda shown, hidden: {"prompt_tokens": 0, "completion_tokens": 0},
    "outside, by detail": lambda shown, hidden: {
        "completion_tokens": shown,
        "completion_tokens_details": {"reasoning_tokens": hidden},
    },
    "outside, by total": lambda shown, hidden: {
        "prompt_tokens": 10,
        "completion_tokens": shown,
        "total_tokens": 10 + shown + hidden,
    },
}


@pytest.mark.parametrize("usage", USAGES)
def test_max_cost_holds_whatever_the_server_reports(usage):
    billed = []

    def script(body):
        outside = usage.startswith("outside")  # Then the cap does not limit the thinking either.
        hidden = (10 if is_check(body) else 9000) if outside else 0 if is_check(body) else cap_of(body) - 2
        billed.append(2 + hidden)
        text = json.dumps(dict.fromkeys(schema_of(body)["properties"], 1)) if schema_of(body) else "So."
        return completion(text, USAGES[usage](2, hidden))

    with Server(latency=0.005) as server:
        server.script = script
        summary = run(server, n_questions=57, concurrency=64, max_cost=0.04, price_in=0, price_out=1)
    assert "Stopped at max_cost=0.04" in summary
    assert 25_000 < sum(billed) <= 40_000
    assert "ok" in set(trials_of().status)


def test_the_first_check_obeys_max_cost(server):
    with pytest.raises(CaldriftError, match="does not fit under max_cost=0.01"):
        run(server, max_cost=0.01, price_in=0, price_out=1000)
    assert not server.seen


def typical(server, **given):
    found = re.search(
        r"typical: .* ([\d,]+) input and ([\d,]+) output", asyncio.run(describe(settings_for(server, **given)))
    )
    return [int(number.replace(",", "")) for number in found.groups()]


def test_the_dry_run_counts_thinking_and_the_schema(server):
    assert typical(server, budgets="effort")[1] == 3 * (1000 + 3000 + 8000 + 3 * (300 + 20))
    assert typical(server, model="anthropic/toy")[0] > typical(server)[0] + 12 * 500


def test_the_dry_run_shows_a_prompt_as_sent_its_key_and_the_ignored_columns(server, home):
    (home / "q.csv").write_text("question,answer,source\nHow many legs has a cat?,4,me\n")
    given = {"questions": str(home / "q.csv"), "n_questions": 1}
    shown = asyncio.run(describe(settings_for(server, dry_run=True, **given)))
    run(server, concurrency=1, **given)
    assert all(f"{m['role']}: {m['content']}\n" in shown for m in raw_lines()[0]["request"]["messages"])
    assert shown.endswith("Its key: 4")
    assert all("source" in text for text in (shown, asyncio.run(describe(settings_for(server, **given)))))


def test_limits_in_the_environment_reach_the_run(laid_out, server):
    limits = {"DRY_RUN": "1", "MAX_COST": "5", "PRICE_IN": "1", "PRICE_OUT": "1", "N_QUESTIONS": "2", "K": "3"}
    done = make(laid_out, "run", MODEL="compatible/toy", BASE_URL=server.url, **limits)
    assert (done.returncode, server.seen) == (0, [])
    assert "From the environment: DRY_RUN, MAX_COST, N_QUESTIONS, PRICE_IN, PRICE_OUT." in done.stderr
    assert "2 questions" in done.stdout


def test_replies_from_the_cache_are_counted(server):
    assert "cache" not in run(server, run="other")
    assert all("33 replies came from the cache" in run(server) for _ in range(2))


def test_the_cache_is_passed_over_when_the_model_names_another_version(server):
    def answering_as(version):
        def script(body):
            response = completion('{"answer": 1, "confidence": 1}')
            response.text = json.dumps(json.loads(response.text) | {"model": version})
            return response

        return script

    for name in ("old", "new"):
        server.script = answering_as(name)
        assert "cache" not in run(server, run=name, n_questions=1)


@pytest.mark.parametrize("stamped", [True, False], ids=["stamped", "of the first release"])
def test_shards_at_different_temperatures_do_not_merge(server, home, monkeypatch, stamped):
    for shard, temperature in ((1, 0.2), (2, 0.7)):
        monkeypatch.setenv("CALDRIFT_HOME", str(home / str(shard)))
        run(server, shard=f"{shard}/2", temperature=temperature)
        shutil.copytree(paths.raw("mine"), home / "data/raw/mine", dirs_exist_ok=True)
    monkeypatch.setenv("CALDRIFT_HOME", str(home))
    for path in call_files("mine") if not stamped else ():
        path.write_text(path.read_text().replace("collected_with", "unread"))
    with pytest.raises(
        CaldriftError, match="shard-1-of-2.jsonl was collected with temperature=0.2, but its run has 0.7"
    ):
        trials_of()


def test_a_shard_has_its_own_spending(server):
    for shard in (1, 2):
        assert "Spent so far: 10 calls" in run(server, n_questions=9, shard=f"{shard}/2", max_calls=10)
    assert len(server.seen) == 20


def test_a_corrected_key_costs_no_call(server, home):
    def collect(key, text="How many?"):
        (home / "q.csv").write_text(f"id,question,answer\nq,{text},{key}\n")
        run(server, questions=str(home / "q.csv"), n_questions=1)

    server.script = lambda body: '{"answer": 2}' if "answer" in str(schema_of(body)) else None
    collect(7)
    sent, before = len(server.seen), trials_of().correct.sum()
    collect(2)
    assert (before, trials_of().correct.sum(), len(server.seen)) == (0, 4, sent)
    with pytest.raises(CaldriftError, match="other questions, such as 'q'"):
        collect(2, "How few?")


def test_a_judge_is_asked_again_about_a_corrected_key(server, home):
    def script(body):
        return json.dumps({"answer": "yes" if "is: Oslo" in str(body) else "no"}) if body["model"] == "wise" else None

    server.script, sent = script, 0
    for key, right in (("Bergen", 0), ("Oslo", 4)):
        (home / "q.csv").write_text(f"question,answer\nNorway's capital?,{key}\n")
        sent = len(server.seen)
        run(server, questions=str(home / "q.csv"), n_questions=1, judge="compatible/wise")
        assert trials_of().correct.sum() == right
    assert {seen.body["model"] for seen in server.seen[sent:]} == {"wise"}
    assert_complete(4)
