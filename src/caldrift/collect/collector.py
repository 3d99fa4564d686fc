"""Runs a collection: checks it, resumes it, and spreads what is left over workers."""

import asyncio
import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from tqdm import tqdm

from caldrift import paths
from caldrift.client import ollama
from caldrift.client.cache import Cache
from caldrift.client.chat import Json, Reply
from caldrift.client.endpoint import Endpoint
from caldrift.client.transport import Connection, Pace
from caldrift.collect import manifest, preflight, survey
from caldrift.collect.caller import Caller
from caldrift.collect.plan import Unit, perform, units
from caldrift.collect.settings import Settings
from caldrift.collect.spending import CapReached, Spending
from caldrift.collect.store import CallLog, Finished
from caldrift.errors import CaldriftError, CallFailed
from caldrift.protocols.probes import Call
from caldrift.questions.question import Question
from caldrift.questions.sets import select

_FAILURES_IN_A_ROW = 20  # Trials, each after all its retries. By then the server is down.
_BAR = "{desc}: {n_fmt}/{total_fmt} trials done{postfix}, {elapsed} spent, {remaining} left"


@dataclass
class Outcome:
    planned: int
    done: int
    failed: int = 0
    failed_in_a_row: int = 0
    last_failure: str = ""
    cap: str = ""
    error: CaldriftError | None = None


def _questions(settings: Settings) -> list[Question]:
    return select(settings.questions, settings.n_questions, settings.question_seed)


async def describe(settings: Settings) -> str:
    """The size of the job. It needs no key and writes nothing."""
    questions, spent = _questions(settings), Spending(settings)
    manifest.check_growth(settings, questions)
    with closing(Finished(settings.run, settings.model, spent.add_reply)) as finished:
        typical, most = [await survey.estimate(settings, questions, finished, at_most) for at_most in (False, True)]
    priced = settings.price_in is not None
    lines = [
        f"Run {settings.run}: {settings.study} on {settings.model}, {len(questions)} questions, seeds "
        f"{settings.seeds}.",
        *([f"Already spent:  {spent.totals.describe(priced)}."] if spent.totals.calls else []),
        f"To do, typical: {typical.describe(priced)}.",
        f"To do, at most: {most.describe(priced)}.",
        *([] if priced else ["For the cost, give price_in and price_out in dollars per million tokens."]),
    ]
    return "\n".join(lines)


async def _work(
    caller: Caller, todo: Iterator[Unit], entry: Json, pace: Pace, bar: "tqdm[None]", outcome: Outcome
) -> None:
    settings = caller.settings

    def show_progress(trials: int) -> None:
        bar.set_postfix_str(f"{outcome.failed} failed, {caller.spending.totals.calls:,} calls", refresh=False)
        bar.update(trials)

    async def ask(unit: Unit, call: Call) -> Reply:
        show_progress(0)  # A trial can take minutes.
        return await caller.ask(connection, unit, call)

    async with Connection(settings.timeout, settings.retries, pace) as connection:
        for unit in todo:
            if await survey.is_finished(unit, settings, caller.finished):
                continue
            try:
                await perform(partial(ask, unit), unit, settings, entry)
            except CapReached as cap:  # The other workers go on until the cap stops them too.
                outcome.cap = str(cap)
                return
            except CallFailed as fault:
                outcome.failed += 1
                outcome.failed_in_a_row += 1
                outcome.last_failure = str(fault)
                if outcome.failed_in_a_row >= _FAILURES_IN_A_ROW:
                    raise CaldriftError(f"{_FAILURES_IN_A_ROW} trials in a row failed, the last with {fault}") from None
            else:
                outcome.done += 1
                outcome.failed_in_a_row = 0
            show_progress(1)


async def _spread(caller: Caller, questions: Sequence[Question], entry: Json, pace: Pace, outcome: Outcome) -> None:
    settings = caller.settings
    todo = units(settings, questions)
    options: Json = {"initial": outcome.done, "postfix": "0 failed", "mininterval": 1, "miniters": 0, "smoothing": 0}
    with tqdm(desc=settings.run, total=outcome.planned, bar_format=_BAR, **options) as bar:
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(settings.concurrency):
                    workers.create_task(_work(caller, todo, entry, pace, bar, outcome))
        except* CaldriftError as faults:
            outcome.error = CaldriftError(
                f"{faults.exceptions[0]}; {outcome.done} of {outcome.planned} trials are saved, "
                "and the same command resumes"
            )
    sys.stderr.flush()  # A kernel would send the bar's last line break after the summary.


async def _check_first(
    settings: Settings, endpoint: Endpoint, judge: Endpoint | None, entry: Json | None, pace: Pace
) -> tuple[Json, list[Json]]:
    """The model's manifest entry, and the calls that it took. A resumed run only checks that the model is the same."""
    async with Connection(settings.timeout, settings.retries, pace) as connection:
        first = preflight.Preflight(connection, settings)
        if entry is None:
            entry = await first.check_model(endpoint)
        else:
            now = await preflight.identity(connection, endpoint)
            known = now.keys() & entry["identity"].keys() & {"revision", "quantization"}
            manifest.refuse_changes(settings.run, entry["identity"], {name: now[name] for name in known})
        if judge and not entry.get("judge"):
            await first.check_judge(judge)
    return entry, first.records


async def _survey(settings: Settings, questions: Sequence[Question], finished: Finished) -> Outcome:
    outcome = Outcome(0, 0)
    for unit in units(settings, questions):
        outcome.planned += 1
        outcome.done += await survey.is_finished(unit, settings, finished)
    return outcome


def _summary(settings: Settings, outcome: Outcome, spending: Spending) -> str:
    lines = [
        f"Run {settings.run}: {outcome.done} of {outcome.planned} trials are complete for {settings.model}.",
        f"Spent so far: {spending.totals.describe(settings.price_in is not None)}.",
    ]
    if outcome.failed:
        lines.append(f"{outcome.failed} failed, the last with {outcome.last_failure}. The same command retries them.")
    if outcome.cap:
        lines.append(f"Stopped at {outcome.cap}. Raise or remove the cap to resume.")
    return "\n".join(lines)


async def _collect(settings: Settings, stack: ExitStack) -> str:
    run, questions = settings.run, _questions(settings)
    entry, spending = manifest.check_growth(settings, questions), Spending(settings)
    if entry:
        with closing(Finished(run, settings.model, spending.add_reply)) as finished:
            outcome = await _survey(settings, questions, finished)
        if outcome.done == outcome.planned:  # No key and no server are needed to find that out.
            return _summary(settings, outcome, spending)

    endpoint, judge, pace = settings.endpoint(), settings.judge_endpoint(), Pace(settings.requests_per_minute)
    for served in filter(None, (endpoint, judge)):
        _ = served.key, served.url
        stack.enter_context(ollama.serving(served, settings.concurrency, preflight.context_needed(settings)))
    entry, first_calls = await _check_first(settings, endpoint, judge, entry, pace)
    endpoint.logprobs = entry["logprobs"]
    for setting, reason in entry["not_sent"].items():
        print(f"Not honoured, and recorded as such: {setting} ({reason}).", file=sys.stderr)

    with manifest.locked(run):
        log = stack.enter_context(closing(CallLog(run, settings.model, settings.shard)))
        manifest.register(settings, questions, entry)
    for record in first_calls:
        log.append(record)
    # Read again now that the file is ours: another collector may have added to it meanwhile.
    spending = Spending(settings)
    finished = stack.enter_context(closing(Finished(run, settings.model, spending.add_reply)))
    outcome = await _survey(settings, questions, finished)
    cache = stack.enter_context(closing(Cache(paths.cache() if settings.cache else None)))
    caller = Caller(settings, endpoint, judge, finished, log, cache, spending, str(entry["identity"].get("revision")))
    gc.freeze()  # Otherwise each full garbage collection walks every imported library, and all workers wait for it.
    stack.callback(gc.unfreeze)
    await _spread(caller, questions, entry, pace, outcome)
    if cache.fault:
        print(f"The cache could not be used ({cache.fault}); the raw files are unaffected.", file=sys.stderr)
    if outcome.error:
        raise outcome.error
    return _summary(settings, outcome, spending)


async def collect(settings: Settings) -> str:
    """Collects whatever the run still lacks, and says how it went."""
    if settings.dry_run:
        return "Dry run: nothing was sent or written."
    try:
        with ExitStack() as stack:
            return await _collect(settings, stack)
    except OSError as fault:
        raise CaldriftError(f"cannot write run {settings.run!r}: {fault.strerror or fault}") from None
