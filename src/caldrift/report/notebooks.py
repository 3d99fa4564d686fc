"""An executed notebook as part of a page that runs no script."""

import base64
import html
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import mistune
from latex2mathml.converter import convert

_OURS = re.compile(r"(caldrift: .*\n?|\n)+")
_DEFAULT_RUN = re.compile(r"^run\b.*\n?", re.MULTILINE)
_TABLE = re.compile(r"<table\b.*?</table>", re.DOTALL)
_SCROLLING = r'<div class="scroll" tabindex="0" role="region" aria-label="Table">\g<0></div>'


class _Renderer(mistune.HTMLRenderer):
    """Formulas become MathML. A link to a notebook leads to its page, and one to another local file becomes text."""

    def __init__(self, pages: Mapping[str, str]) -> None:
        super().__init__(escape=False)
        self.pages = pages

    def inline_math(self, text: str) -> str:
        return convert(text)

    def block_math(self, text: str) -> str:
        return convert(text, display="block")

    def link(self, text: str, url: str, title: str | None = None) -> str:
        target = url if url.startswith("https://") else self.pages.get(url.partition("#")[0].removesuffix(".ipynb"))
        return super().link(text, target, title) if target else text


def _cells(path: Path) -> list[dict[str, Any]]:
    return json.loads(path.read_bytes())["cells"]


def title_of(path: Path) -> str:
    """Its first heading."""
    prose = ("".join(cell["source"]) for cell in _cells(path) if cell["cell_type"] == "markdown")
    found = re.search(r"^# (.+)", "\n".join(prose), re.MULTILINE)
    return found[1] if found else path.stem


def _embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def as_html(path: Path, pages: Mapping[str, str], address_of: Callable[[bytes], str] = _embedded) -> str:
    """`pages` gives the address of each notebook that it may link to, by name. `address_of` gives a figure's."""
    render = mistune.create_markdown(renderer=_Renderer(pages), plugins=["table", "math", "strikethrough"])

    def prose(lines: list[str]) -> str:
        return str(render("".join(lines)))

    def shown(output: dict[str, Any]) -> str:
        data = output.get("data", {})
        if "image/png" in data:
            about = output["metadata"].get("image/png", {}).get("alt") or "A figure that the code above draws"
            address = address_of(base64.b64decode("".join(data["image/png"])))
            return f'<a href="{address}" title="Enlarge"><img src="{address}" alt="{html.escape(about)}"></a>'
        if "text/html" in data:
            return "".join(data["text/html"])
        if "text/markdown" in data:
            return prose(data["text/markdown"])
        text = "".join(output.get("text") or data.get("text/plain", ""))
        # A library's warning names paths of the machine that built the report.
        return f"<pre>{html.escape(text)}</pre>" if output.get("name") != "stderr" or _OURS.fullmatch(text) else ""

    parts = []
    for cell in _cells(path):
        if cell["cell_type"] == "markdown":
            parts.append(prose(cell["source"]))
        elif cell["cell_type"] == "code":
            code = "".join(cell["source"])
            if "parameters" in cell["metadata"].get("tags", ()):  # The build sets the run in the next cell.
                code = _DEFAULT_RUN.sub("", code)
            parts.append(f'<pre class="code" tabindex="0">{html.escape(code)}</pre>')
            parts += [f'<div class="output">{shown(output)}</div>' for output in cell["outputs"]]
    return _TABLE.sub(_SCROLLING, "\n".join(parts))
