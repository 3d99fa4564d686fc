"""CDUR's questions, asked of public responses. Only `rebuild` needs the sources; the rest reads its aggregates."""
