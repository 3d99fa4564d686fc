"""One folder for each study: its options, design and protocol. Its tables and figures are in its notebooks."""
