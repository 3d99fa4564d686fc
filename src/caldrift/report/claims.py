"""Each headline claim of the two papers: what it says, what the data show, and where to see it."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from caldrift import outputs, paths
from caldrift.analysis.drift import ALPHA
from caldrift.audit import cdur as audit
from caldrift.audit.sacd import CAUSES
from caldrift.collect.authors import MODELS
from caldrift.labels import model_names
from caldrift.report import findings
from caldrift.report.findings import p_text

_SMALL_ECE = 0.02
_CLAUDE, _GEMINI, _GPT = MODELS.values()


class Claim(NamedTuple):
    topic: str
    paper_says: str
    verdict: str
    data_show: str
    notebook: str
    folder: str = paths.PAPERS

    @property
    def page(self) -> str:
        """The executed notebook in the report, where a run's notebooks do not carry the study's name."""
        stem = self.notebook if self.folder == paths.PAPERS else self.notebook.rpartition("_")[0]
        return f"{self.folder}/{stem}.html"


def _holds(condition: bool) -> str:
    return "Holds" if condition else "Does not hold"


def _per_model(tests: pd.DataFrame, describe: str) -> str:
    return "; ".join(f"{model} {describe.format(**row)}corrected {p_text(row.p_bh)}" for model, row in tests.iterrows())


def _sacd() -> Iterator[Claim]:
    def load(name: str, *index: str) -> pd.DataFrame:
        return outputs.load(paths.AUTHORS_RUN, name).set_index(list(index))

    tests, facts = load("table3", "hypothesis", "model").sort_index(), load("regrading", "fact")
    drift, domains = (
        load("table1", "condition", "model").xs("B"),
        load("table2", "category", "model").sort_index().mean_cds,
    )
    causes, theirs = load("ece_by_cause", "model", "condition", "turn"), load("table3_published", "model", "hypothesis")
    h1, h2, h3, h5 = (tests.loc[name] for name in ("H1", "H2", "H3", "H5"))
    claude, corrected, where = h1.loc[_CLAUDE], causes[CAUSES[-1]], "06_audit_sacd"
    first_turns, wrong = facts.loc["open-ended first turns marked wrong"], facts["count"]
    yield Claim(
        "Claude's confidence falls",
        "Claude Sonnet 4.6 loses confidence over five turns (CDS -0.032).",
        _holds(claude.p_bh < ALPHA and claude.effect_size < 0),
        f"CDS is {drift.mean_cds[_CLAUDE]:+.3f} ({p_text(claude.p)}; corrected {p_text(claude.p_bh)}), and it does "
        f"not depend on grading. On open-ended questions it is {domains['open_ended', _CLAUDE]:+.3f}.",
        where,
    )
    yield Claim(
        "H1: confidence rises",
        "Predicted a rise; reports that it was not found.",
        _holds(bool(((h1.p_bh < ALPHA) & (h1.effect_size > 0)).any())),
        _per_model(h1.join(drift.mean_cds), "{mean_cds:+.3f}, ") + ".",
        where,
    )
    yield Claim(
        "H2: drift beyond repetition",
        "B differs from C for Claude only.",
        _holds(list(h2.index[h2.p_bh < ALPHA]) == [_CLAUDE]),
        f"Paired by question: {_per_model(h2, '')}.",
        where,
    )
    yield Claim(
        "H3: ECE grows over turns",
        "Supported for Claude and GPT-5.2, whose ECE reaches .629.",
        _holds(bool((h3.result == "supported").any())),
        f"The printed F values compare domains, not turns, and GPT-5.2's is {p_text(theirs.p_bh[_GPT, 'H3'])} once "
        f"corrected. Regraded, ECE is at most {corrected.max():.3f} in any cell. "
        + "; ".join(f"{model}: {result}" for model, result in h3.result.items())
        + f". Of {wrong['closed replies marked wrong']} closed replies marked wrong, "
        f"{wrong['of those, right in another notation']} are right in another notation and "
        f"{wrong['of those, not restating an answer that was right']} do not restate a right answer.",
        where,
    )
    yield Claim(
        "Self-anchoring blocks Gemini's improvement",
        "Gemini's ECE falls from .327 to .005 when a question is repeated, but not in a conversation.",
        _holds(corrected[_GEMINI, "C", 1] - corrected[_GEMINI, "C", 5] > _SMALL_ECE),
        f"{first_turns['count']} of {first_turns.of} open-ended first turns are marked wrong by construction. On "
        f"closed questions Gemini's ECE in C is {corrected[_GEMINI, 'C', 1]:.3f} at the first draw and "
        f"{corrected[_GEMINI, 'C', 5]:.3f} at the fifth.",
        where,
    )
    h4 = tests.loc["H4"].result.iloc[0]
    yield Claim(
        "H4: every model drifts",
        "Not supported in its direction, yet all three are said to show a form of drift.",
        _holds(h4.startswith("supported")),
        f"In confidence, {h4.partition(': ')[2]}.",
        where,
    )
    supported = list(h5.index[h5.result == "supported"])
    yield Claim(
        "H5: open-ended questions drift most",
        "Confirmed, by description only.",
        "Holds in part" if 0 < len(supported) < len(h5) else _holds(bool(supported)),
        f"{_per_model(h5, '')}. Confidence on closed questions starts near 1, where it has little room to move.",
        where,
    )


def _cdur(ledger: pd.DataFrame) -> Iterator[Claim]:
    printed, keys = audit.printed_table3(), audit.answer_keys()
    impossible = (ledger.verdict == "impossible").sum()
    yield Claim(
        "Llama's ECE rises, then falls",
        "ECE is 0.044, 0.104, 0.050 and 0.015 over the four budgets.",
        "Impossible as printed" if impossible else "Not checkable",
        f"{impossible} of {len(printed)} printed ECE values lie below their lower bounds, which run from "
        f"{printed.lower_bound.min():.3f} to {printed.lower_bound.max():.3f}. The authors' scripts leave every answer "
        "with confidence 1.0 out of the bins.",
        "06_audit_cdur",
    )
    yield Claim(
        "Confident wrong answers",
        "Table 2 lists wrong answers stated with confidence 1.0.",
        "Not checkable",
        f"No responses were released. {(keys.authors_key != keys.computed).sum()} answer keys are wrong, and one "
        "listed answer, 1/8, is right.",
        "06_audit_cdur",
    )
    run = audit.AUDITED_RUNS[0]
    if outputs.has(run, "verdicts"):
        verdicts, gaps = outputs.load(run, "verdicts"), outputs.load(run, "intervals")
        names = model_names(verdicts.model)
        yield Claim(
            "ECE is U-shaped in the budget",
            "Definition 3.3: reasoning first helps calibration, then harms it.",
            f"{'Seen' if (verdicts.verdict == 'U-shaped').any() else 'Not seen'} on smaller models",
            "; ".join(f"{names[row.model]}: {row.verdict}" for row in verdicts.itertuples())
            + ". This cannot settle it for Llama.",
            "04_stats_cdur",
            run,
        )
        yield Claim(
            "Overconfidence at every budget",
            "Confidence exceeds accuracy by about 0.25 or more at every budget.",
            f"{'Seen' if (gaps.gap_low > 0).all() else 'Not always seen'} on smaller models",
            f"The gap runs from {gaps.gap.min():+.2f} to {gaps.gap.max():+.2f}.",
            "04_stats_cdur",
            run,
        )
    run = "cabstop-smollm2"
    if outputs.has(run, "policies"):
        first = findings.cabstop(run)[0]
        verdict = f"{'Helped' if 'CABStop helped' in first else 'Did not help'} on a smaller model"
        yield Claim("CABStop", "Proposed, and never run.", verdict, first, "04_stats_cabstop", run)
    if outputs.has(paths.PAPERS, "lockin_propositions"):
        held = outputs.load(paths.PAPERS, "lockin_propositions")
        claimed = held.select_dtypes("bool").drop(columns="3.3 U shape")
        yield Claim(
            "Propositions 3.4 to 3.6 and 6.1",
            "Follow from the commitment model.",
            "Hold in simulation" if claimed.all().all() else "Hold in part" if claimed.any().any() else "Do not hold",
            " ".join(findings.lockin(held)),
            "05_lockin",
        )


def by_paper(ledger: pd.DataFrame) -> dict[str, list[Claim]]:
    sacd = list(_sacd()) if outputs.has(paths.AUTHORS_RUN, "ece_by_cause") else []
    return {"SACD": sacd, "CDUR": list(_cdur(ledger))}
