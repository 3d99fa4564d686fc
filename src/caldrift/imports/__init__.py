"""Responses that were collected elsewhere: one short reader for each format, and what makes a run of them."""
