"""Runs a notebook's cells without a kernel, after a reader's edits."""

import json

from shipped import CHECKOUT


def run_cells(notebook, edits=None, **parameters):
    """`edits` maps text to its replacement, and each must be found. Returns the notebook's variables."""
    cells = json.loads((CHECKOUT / "notebooks" / f"{notebook}.ipynb").read_bytes())["cells"]
    names, unused = {}, set(edits or ())
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        source = "".join(cell["source"])
        for old in [old for old in unused if old in source]:
            source = source.replace(old, edits[old])
            unused.remove(old)
        exec(compile(source, f"{notebook}, {cell['id']}", "exec"), names)
        if "parameters" in cell["metadata"].get("tags", ()):
            names.update(parameters)
    assert not unused
    return names
