"""What the papers printed, and how it compares with what their data give."""
