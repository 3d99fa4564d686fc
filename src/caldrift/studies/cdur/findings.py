"""What a CDUR run shows: the drift, its cause, the other kinds of confidence, and what to decide."""

from caldrift.analysis.finding import Finding
from caldrift.analysis.result import STATED
from caldrift.analysis.sentences import drift_findings
from caldrift.run import Run
from caldrift.studies import results


def findings(run: Run) -> list[Finding]:
    if not run.has("signal_why"):  # The first release's notebooks saved fewer tables.
        return [*results.analysis_of(run).findings]
    tables = map(run.load, ("verdicts", "paired", "comparisons", "why", "by_category"))
    others = results.signal_findings(run.load, "signal", "signals", skip=STATED)
    return [*drift_findings(*tables), *others, *results.decision_findings(run)]
