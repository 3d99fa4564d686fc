"""Drawing. These functions take computed tables and return figures."""
