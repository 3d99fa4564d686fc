"""The findings in words, and the static HTML report."""
