"""The static HTML report, made from what the notebooks saved."""
