"""Each headline claim of the two papers: what it says, what the data show, and where to see it."""

import pandas as pd

from caldrift.report import cdur_claims, sacd_claims
from caldrift.report.claim import Claim as Claim


def by_paper(ledger: pd.DataFrame) -> dict[str, list[Claim]]:
    return {"CDUR": cdur_claims.claims(ledger), "SACD": sacd_claims.claims()}
