"""One folder for each study: its options, design, protocol, tables, figures and findings."""
