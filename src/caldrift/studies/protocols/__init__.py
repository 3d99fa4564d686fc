"""The papers' methods. They know nothing of HTTP or files."""
