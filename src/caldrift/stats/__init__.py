"""Intervals, tests and verdicts. The question is the unit of resampling throughout."""
