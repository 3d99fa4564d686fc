"""The second release's functions for the tables that a run saves. They are methods of the result now."""

import pandas as pd

from caldrift.analysis.result import Analysis


def signal_tables(result: Analysis, prefix: str) -> dict[str, pd.DataFrame]:
    return result.signal_tables(prefix)


def decision_tables(result: Analysis) -> dict[str, pd.DataFrame]:
    return result.decision_tables()
