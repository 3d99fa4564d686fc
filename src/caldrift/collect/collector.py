"""Runs a collection: checks it, resumes it, and says how it went."""

import gc
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing

from caldrift import paths
from caldrift.client import ollama
from caldrift.client.cache import Cache
from caldrift.client.chat import Json, Reply
from caldrift.client.endpoint import Endpoint
from caldrift.client.transport import Connection, Pace
from caldrift.collect import manifest, preflight, preview, restart
from caldrift.collect.caller import Caller
from caldrift.collect.preview import describe as describe
from caldrift.collect.settings import Settings as Settings
from caldrift.collect.spending import CapReached, Spending
from caldrift.collect.store import CallLog, Finished
from caldrift.collect.validate.reading import OK
from caldrift.collect.workers import Outcome as Outcome
from caldrift.collect.workers import Workers, so_far
from caldrift.errors import CaldriftError
from caldrift.questions.question import Question


def _say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr, flush=True)


def _notes(entry: Json) -> list[str]:
    notes = [f"Not honoured, and recorded as such: {name} ({why})." for name, why in entry["not_sent"].items()]
    if entry["thinking_tokens"] and "steering" not in entry:
        notes.append(
            f"This run adds thinking_tokens={entry['thinking_tokens']} to every cap, as when it began, so caps on "
            "reasoning do not bind. In a new run they do."
        )
    return notes + entry.get("notes", [])


def _summary(settings: Settings, outcome: Outcome, spending: Spending) -> str:
    design, statuses = manifest.design_for(settings), outcome.statuses
    noun = "conversations" if any(condition.linked for condition in design.conditions) else "trials"
    unusable = ", ".join(f"{count} {status}" for status, count in statuses.most_common() if status != OK)
    usable = f"{statuses[OK]} of {statuses.total()} trials are usable" + (f" ({unusable})" if unusable else "")
    lines = [
        f"Run {settings.run}: {usable}. Collected for {settings.model}: {outcome.done} of {outcome.planned} {noun}.",
        f"Spent so far: {spending.totals.describe(settings.price_in is not None)}.",
    ]
    if spending.uncounted:
        lines.append(f"{spending.uncounted:,} replies came without token counts, and are counted at their caps.")
    if spending.cached:
        lines.append(
            f"{spending.cached:,} replies came from the cache, where an earlier run left them. If {settings.model} has "
            "changed since, collect a new run with cache=false."
        )
    if outcome.advice:
        lines.append(f"Replies were unusable: {outcome.advice}. The same run goes on with that setting.")
    if outcome.failed:
        lines.append(f"{outcome.failed} failed, the last with {outcome.last_failure}. The same command retries them.")
    if outcome.cap:
        lines.append(f"Stopped at {outcome.cap}. Raise or remove the cap to resume.")
    return "\n".join(lines)


async def _check_first(
    first: preflight.Preflight, endpoint: Endpoint, judge: Endpoint | None, entry: Json | None, earlier: Sequence[Reply]
) -> Json:
    """The model's manifest entry. A resumed run only checks that the model is the same."""
    if entry is None:
        entry = await first.check_model(endpoint, earlier)
    else:
        await first.check_same(endpoint, entry)
    if judge:
        await first.check_judge(judge)
        _say(*(f"The judge is asked without {name} ({why})." for name, why in judge.rejected.items()))
    return entry


async def _work(settings: Settings, questions: Sequence[Question], caller: Caller, entry: Json, pace: Pace) -> Outcome:
    outcome = await so_far(settings, questions, caller.finished, entry)
    gc.freeze()  # Otherwise each full garbage collection walks every imported library, and all workers wait for it.
    try:
        await Workers(caller, questions, entry, pace, outcome).run()
    finally:
        gc.unfreeze()
        caller.cache.close()
    if caller.cache.fault:
        _say(f"The cache could not be used ({caller.cache.fault}); the raw files are unaffected.")
    if outcome.error:
        raise outcome.error
    return outcome


async def _collect(settings: Settings, stack: ExitStack) -> str:
    run, questions, again = settings.run, settings.selected_questions(), restart.needed(settings)
    entry, spending = None if again else manifest.check_growth(settings, questions), Spending(settings)
    if not again and (corrected := manifest.correct_keys(run, questions)):
        _say(f"The key or labels of {len(corrected)} stored questions were updated, such as {corrected[0]!r}.")
    with closing(Finished(run, settings.model, spending.add_reply, settings.shard)) as finished:
        if entry and (outcome := await so_far(settings, questions, finished, entry)).done == outcome.planned:
            return _summary(settings, outcome, spending)  # No key and no server are needed to find that out.

    endpoint, judge, pace = settings.endpoint(entry), settings.judge_endpoint(), Pace(settings.requests_per_minute)
    for served in filter(None, (endpoint, judge)):
        _ = served.key, served.url
        context = preflight.context_needed(settings) + preflight.SPARE_CONTEXT
        stack.enter_context(ollama.serving(served, settings.concurrency, context))
    async with Connection(settings.timeout, settings.retries, pace) as connection:
        first, is_new = preflight.Preflight(connection, settings, spending), entry is None
        try:
            entry = await _check_first(first, endpoint, judge, entry, again.unusable if again else ())
        except CapReached as cap:
            raise CaldriftError(f"the first check does not fit under {cap}; raise or remove the cap") from None

    with manifest.locked(run):
        if again and restart.needed(settings):  # Another shard may have done it meanwhile.
            _say(f"{again} They are kept in {restart.set_aside(settings)}/.")
        log = stack.enter_context(closing(CallLog(run, settings.model, settings.shard)))
        entry = manifest.register(settings, questions, entry)
        log.stamp = manifest.stamp(manifest.read(run), settings.model)
    _say(*_notes(entry))
    for record in first.records:
        log.append(record)
    # Read again now that the file is ours: another collector may have added to it meanwhile.
    spending = Spending(settings)
    finished = stack.enter_context(closing(Finished(run, settings.model, spending.add_reply, settings.shard)))
    if is_new and entry.get("notes"):  # The estimate that came before did not know of the thinking.
        _say(*await preview.to_do(settings, questions, finished, entry))
    cache, revision = Cache(paths.cache() if settings.cache else None), str(entry["identity"].get("revision"))
    caller = Caller(settings, settings.endpoint(entry), judge, finished, log, cache, spending, revision)
    caller.answers_as = entry.get("answers_as")
    return _summary(settings, await _work(settings, questions, caller, entry, pace), spending)


async def collect(settings: Settings) -> str:
    """Collects whatever the run still lacks, and says how it went."""
    if settings.dry_run:
        return "Dry run: nothing was sent or written."
    try:
        with ExitStack() as stack:
            return await _collect(settings, stack)
    except OSError as fault:
        raise CaldriftError(f"cannot write run {settings.run!r}: {fault.strerror or fault}") from None
