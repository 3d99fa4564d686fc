"""An executed notebook as part of a page that runs no script."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

_OURS = re.compile(r"(caldrift: .*\n?|\n)+")


class _Renderer(IPythonRenderer):
    """Formulas become MathML. A link to a notebook leads to its page, and one to another local file becomes text."""

    def __init__(self, pages: Mapping[str, str]) -> None:
        super().__init__(escape=False, exclude_anchor_links=True)
        self.pages = pages

    def inline_math(self, body: str) -> str:
        return convert(body)

    def block_math(self, body: str) -> str:
        return convert(body, display="block")

    def link(self, text: str, url: str, title: str | None = None) -> str:
        target = url if url.startswith("https://") else self.pages.get(url.partition("#")[0].removesuffix(".ipynb"))
        return super().link(text, target, title) if target else text


def title_of(path: Path) -> str:
    """Its first heading."""
    prose = (cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    found = re.search(r"^# (.+)", "\n".join(prose), re.MULTILINE)
    return found[1] if found else path.stem


def as_html(path: Path, pages: Mapping[str, str]) -> str:
    """`pages` gives the address of each notebook that it may link to, by name."""

    class Exporter(HTMLExporter):
        def markdown2html(self, source: str) -> Any:
            return MarkdownWithMath(_Renderer(pages)).render(source)

    notebook = nbformat.read(path, 4)
    # Where a build has set the parameters, their defaults would name another run.
    notebook.cells = [cell for cell in notebook.cells if "parameters" not in cell.metadata.get("tags", ())]
    for cell in notebook.cells:
        if "outputs" in cell:  # A library's warning names paths of the machine that built the report.
            cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr" or _OURS.fullmatch(out.text)]
    exporter = Exporter(template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True)
    return exporter.from_notebook_node(notebook)[0]
