"""The analysis of any conversation: what moves from turn to turn, in which arm, and why."""

from caldrift.analysis.turns.result import TurnAnalysis, analyse_turns

__all__ = ["TurnAnalysis", "analyse_turns"]
