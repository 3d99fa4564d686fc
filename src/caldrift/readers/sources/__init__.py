"""Other groups' published responses, pinned by commit and checksum: one short reader each."""
