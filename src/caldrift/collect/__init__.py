"""Everything that writes to data/raw/."""
