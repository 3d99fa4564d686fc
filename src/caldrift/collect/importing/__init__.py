"""From responses collected elsewhere to a stored run."""
