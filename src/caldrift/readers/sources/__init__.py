"""Other groups' published files: pinned by commit, downloaded and verified. The evidence notebooks read them."""
