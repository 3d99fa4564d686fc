"""Names, numbers and tables as readers see them."""
