"""The plot style, and the plots that any responses can have."""
