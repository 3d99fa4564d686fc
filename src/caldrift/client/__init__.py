"""Talking to a model: providers, wire formats, retries and the cache."""
