"""Released import paths. The code is in `analysis` and `studies`."""
