"""Spreads the conversations that are left over workers, and stops them when going on would be a waste."""

import asyncio
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from tqdm import tqdm

from caldrift.client.chat import Json, Reply
from caldrift.client.transport import Connection, Pace
from caldrift.collect import manifest, survey
from caldrift.collect.caller import Caller
from caldrift.collect.plan import Unit, perform, units
from caldrift.collect.settings import Settings
from caldrift.collect.spending import CapReached
from caldrift.collect.store import Finished
from caldrift.collect.usable import Trials, Watch, advice, is_watched
from caldrift.collect.validate.reading import OK
from caldrift.errors import CaldriftError, CallFailed
from caldrift.questions.question import Question
from caldrift.studies.protocols.probes import Ask, Call

_FAILURES_IN_A_ROW = 20  # Trials, each after all its retries. By then the server is down.
_PILOTS = 8  # Workers, until the replies have proved usable.
_ROUNDS_BEFORE_ESTIMATE = 2  # Trials for each worker.
_BAR = "{desc}: {n_fmt}/{total_fmt} done{postfix}, {elapsed} spent"


@dataclass
class Outcome:
    planned: int
    done: int
    failed: int = 0
    failed_in_a_row: int = 0
    last_failure: str = ""
    cap: str = ""
    error: CaldriftError | None = None
    statuses: Counter[str] = field(default_factory=Counter)  # Of the trials in the conversations that are done.
    advice: str = ""


class _Unusable(Exception):
    pass


async def _read_and_ask(ask: Ask, trials: Trials, call: Call) -> Reply:
    reply = await ask(call)
    if is_watched(call.step):
        trials.add(call, reply)
    return reply


async def so_far(settings: Settings, questions: Sequence[Question], finished: Finished, entry: Json) -> Outcome:
    outcome, design = Outcome(0, 0), manifest.design_for(settings)
    for unit in units(settings, questions):
        outcome.planned += 1
        if finished.count:
            trials = Trials(unit, design)
            ask = partial(_read_and_ask, survey.replaying(unit, finished), trials)
            if await survey.gets_through(ask, unit, settings, entry):
                outcome.done += 1
                outcome.statuses += trials.statuses()
    return outcome


class Workers:
    def __init__(
        self, caller: Caller, questions: Sequence[Question], entry: Json, pace: Pace, outcome: Outcome
    ) -> None:
        self._caller, self._entry, self._pace, self._outcome = caller, entry, pace, outcome
        self._settings = settings = caller.settings
        self._todo, self._design = units(settings, questions), manifest.design_for(settings)
        self._watch, self._all_may_start = Watch(self._design, settings.min_usable), asyncio.Event()
        if outcome.statuses[OK] >= _PILOTS or not settings.min_usable:
            self._all_may_start.set()

    def _show(self, done: int) -> None:
        calls = self._caller.spending.totals.calls
        self._bar.set_postfix_str(f"{self._outcome.failed} failed, {calls:,} calls", refresh=False)
        # The time left is worked out from finished trials, so it is far too long while most are still under way.
        if self._bar.n + done - self._bar.initial >= _ROUNDS_BEFORE_ESTIMATE * self._settings.concurrency:
            self._bar.bar_format = _BAR + ", {remaining} left"
        self._bar.update(done)

    async def _keep_showing(self) -> None:
        """One call can take many minutes, and a clock that stands still looks like a hang."""
        while True:
            await asyncio.sleep(1)
            self._show(0)

    async def _ask(self, connection: Connection, unit: Unit, trials: Trials, call: Call) -> Reply:
        if self._watch.alarm:
            raise _Unusable
        reply = await self._caller.ask(connection, unit, call)
        if is_watched(call.step):
            reading = trials.add(call, reply)
            self._watch.add(unit.of(call).condition, unit.question, call.step, call.turn, reading, reply)
            if self._watch.trusted:
                self._all_may_start.set()
        return reply

    async def _hold(self, connection: Connection, unit: Unit) -> None:
        outcome, trials = self._outcome, Trials(unit, self._design)
        try:
            await perform(partial(self._ask, connection, unit, trials), unit, self._settings, self._entry)
        except CallFailed as fault:
            outcome.failed += 1
            outcome.failed_in_a_row += 1
            outcome.last_failure = str(fault)
            if outcome.failed_in_a_row >= _FAILURES_IN_A_ROW:
                raise CaldriftError(f"{_FAILURES_IN_A_ROW} trials in a row failed, the last with {fault}") from None
        else:
            outcome.done += 1
            outcome.failed_in_a_row = 0
            outcome.statuses.update(trials.statuses())
        self._show(1)

    async def _work(self, is_pilot: bool) -> None:
        settings = self._settings
        if not is_pilot:
            await self._all_may_start.wait()
        try:
            async with Connection(settings.timeout, settings.retries, self._pace) as connection:
                for unit in self._todo:
                    if not await survey.is_finished(unit, settings, self._caller.finished, self._entry):
                        await self._hold(connection, unit)
        except CapReached as cap:  # The other workers go on until the cap stops them too.
            self._outcome.cap = str(cap)
        except _Unusable:  # Not by cancelling the others: their calls are paid for, and are kept.
            pass
        self._all_may_start.set()

    async def run(self) -> None:
        settings, outcome, watch = self._settings, self._outcome, self._watch
        options: Json = {
            "initial": outcome.done,
            "postfix": "0 failed",
            "mininterval": 1,
            "miniters": 0,
            "smoothing": 0,
        }
        with tqdm(desc=settings.run, total=outcome.planned, bar_format=_BAR, **options) as self._bar:
            clock = asyncio.create_task(self._keep_showing())
            try:
                async with asyncio.TaskGroup() as workers:
                    for number in range(settings.concurrency):
                        workers.create_task(self._work(number < _PILOTS))
            except* CaldriftError as faults:
                outcome.error = CaldriftError(
                    f"{faults.exceptions[0]}; {outcome.done} of {outcome.planned} trials are saved, "
                    "and the same command resumes"
                )
            finally:
                clock.cancel()
        sys.stderr.flush()  # A kernel would send the bar's last line break after the summary.
        if watch.hopeless and watch.example:
            outcome.advice = advice(watch.example, settings.thinking_tokens, settings.constrained)
        if watch.alarm and outcome.done < outcome.planned and not outcome.error:
            outcome.error = CaldriftError(
                f"stopped after {self._caller.spending.totals.calls} calls, because {watch.alarm}: {outcome.advice}; "
                "the same run goes on with that setting, and min_usable=0 collects regardless"
            )
