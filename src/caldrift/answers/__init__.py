"""Reading a reply, and deciding whether its answer is right."""
