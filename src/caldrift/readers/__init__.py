"""Files that others made: tables, question files, the logs of other tools, and pinned public data."""
