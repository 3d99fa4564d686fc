"""DataFrame in, DataFrame out. Nothing here reads or writes a file, or knows a study."""
