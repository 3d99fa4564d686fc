"""The claims as Markdown, for the notebooks."""

from collections.abc import Iterator, Mapping

from caldrift.notebook import escape, markdown
from caldrift.report import claims
from caldrift.report.claim import Claim, Standing
from caldrift.report.ledger import ledger
from caldrift.report.titles import PAPERS

_SIGNS = {Standing.HOLDS: "✓", Standing.PARTLY: "≈", Standing.FAILS: "✗", Standing.OPEN: "?"}
_ABSENT = "The authors' files have not been downloaded yet: `make all` does that."


def _cited(name: str) -> str:
    return f"{name}, [{PAPERS[name].title}]({PAPERS[name].url})"


def _verdict(claim: Claim) -> str:
    return f"{_SIGNS[claim.standing]} {escape(claim.verdict)}"


def headlines(by_paper: Mapping[str, list[Claim]]) -> Iterator[str]:
    for name, checked in by_paper.items():
        yield f"**{PAPERS[name].question}** ({_cited(name)})\n"
        lines = [f"- {escape(c.topic)}: **{_verdict(c)}.** {escape(c.in_short)}" for c in checked if c.in_short]
        yield from (*(lines or [_ABSENT]), "")


def show_headlines() -> None:
    markdown(headlines(claims.by_paper(ledger())))


def claim_by_claim(by_paper: Mapping[str, list[Claim]]) -> Iterator[str]:
    for name, checked in by_paper.items():
        yield f"## {_cited(name)}\n\n{escape(PAPERS[name].terms) if checked else _ABSENT}\n"
        for claim in checked:
            yield f"### {escape(claim.topic)}: {_verdict(claim)}\n"
            yield f"**The paper:** {escape(claim.paper_says)}\n"
            yield f"**The data:** {escape(claim.data_show)} [The working]({claim.notebook}.ipynb)\n"
