"""From trials to measurements."""
