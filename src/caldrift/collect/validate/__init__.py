"""From raw calls to graded trials."""
