"""Responses that other tools recorded, with a reader for each format."""
