"""Question files, and the choice of a run's questions."""
