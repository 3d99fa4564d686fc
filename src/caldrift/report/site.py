"""The static report: plain files under report/ that open without a server or a network."""

import shutil
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from caldrift import outputs, paths
from caldrift.analysis.summary import wrong_and_confident
from caldrift.audit.ledger import tally
from caldrift.collect import manifest
from caldrift.labels import model_names
from caldrift.report import claims, findings
from caldrift.report.transcripts import transcripts

PAGE, MOST_TRANSCRIPTS, MOST_ROWS = 250, 25_000, 300
_HERE = Path(__file__).parent
_SIDE_BY_SIDE = ["n", "left_out", "accuracy", "confidence", "gap", "ece", "brier", "auroc", "tokens"]


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE / "templates"), autoescape=True)
    environment.filters["table"] = outputs.table_html
    return environment


def _site() -> Path:
    return paths.root() / "report"


def _page(name: str, template: str, **values: Any) -> None:
    html = _templates().get_template(template).render(up="../" * name.count("/"), **values)
    outputs.write(_site() / name, html.encode(errors="replace"))


def study_of(run: str) -> str:
    return manifest.read(run)["study"] if manifest.exists(run) else "sacd"  # The authors' run, when not downloaded.


def analysed_runs() -> list[str]:
    """The runs that have results. The authors' results stand even when their raw files are absent."""
    return [run for run in sorted({*paths.runs(), paths.AUTHORS_RUN}) if outputs.has(run, "comparisons")]


def side_by_side() -> pd.DataFrame:
    """Every run's models and conditions, with all turns and seeds pooled."""
    frames = [outputs.load(run, "summary").assign(run=run) for run in analysed_runs()]
    named = [frame.assign(model=frame.model.map(model_names(frame.model))) for frame in frames]
    columns = ["run", "model", "condition", *_SIDE_BY_SIDE]
    return pd.concat(named, ignore_index=True)[columns] if named else pd.DataFrame(columns=columns)


def _notebook_pages(folder: str) -> list[str]:
    """Renders the notebooks that were executed for this folder, unless that is already done."""
    from nbconvert import HTMLExporter

    exporter, names = (
        HTMLExporter(
            template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True, exclude_anchor_links=True
        ),
        [],
    )
    for notebook in sorted((paths.root() / "build" / folder).glob("0[2-6]_*.ipynb")):
        page = _site() / folder / f"{notebook.stem}.html"
        if notebook.stem != "06_report":
            if not page.exists() or page.stat().st_mtime < notebook.stat().st_mtime:
                _page(
                    f"{folder}/{page.name}",
                    "notebook.html",
                    title=notebook.stem,
                    body=exporter.from_filename(str(notebook))[0],
                )
            names.append(notebook.stem)
    return names


def _transcript_pages(run: str) -> tuple[int, list[str]]:
    if not (manifest.exists(run) and outputs.has(run, "trials")):
        return 0, []
    wrong = wrong_and_confident(outputs.load(run, "trials"))
    entries = list(transcripts(run, wrong.head(MOST_TRANSCRIPTS)))
    pages = [f"wrong-{start // PAGE + 1}.html" for start in range(0, len(entries), PAGE)]
    for number, name in enumerate(pages):
        shown = entries[number * PAGE : (number + 1) * PAGE]
        _page(f"{run}/{name}", "transcripts.html", title=f"{run}: wrong and confident", entries=shown, pages=pages)
    for stale in {*(_site() / run).glob("wrong-*.html")} - {_site() / run / name for name in pages}:
        stale.unlink()
    return len(wrong), pages


def _folder_page(folder: str, **values: Any) -> None:
    tables = sorted(paths.processed(folder).glob("*.csv"), key=lambda path: ("table" not in path.name, path.name))
    figures = sorted(paths.figures(folder).glob("*.png"))
    for path in [*paths.processed(folder).glob("*.*"), *paths.figures(folder).glob("*.*")]:
        outputs.write(_site() / folder / path.name, path.read_bytes())
    shown = {path.stem: outputs.load(folder, path.stem, MOST_ROWS) for path in tables if path.stem != "trials"}
    _page(
        f"{folder}/index.html",
        "run.html",
        title=folder,
        figures=[path.stem for path in figures],
        tables=shown,
        most_rows=MOST_ROWS,
        has_trials=outputs.has(folder, "trials"),
        notebooks=_notebook_pages(folder),
        **values,
    )


def write_site(ledger: pd.DataFrame) -> Path:
    runs = {run: findings.BY_STUDY[study_of(run)](run) for run in analysed_runs()}
    for run, sentences in runs.items():
        wrong, pages = _transcript_pages(run)
        _folder_page(run, findings=sentences, wrong=wrong, pages=pages, most_transcripts=MOST_TRANSCRIPTS)
    _folder_page(paths.PAPERS)
    for stale in _site().iterdir():
        if stale.is_dir() and stale.name not in (*runs, paths.PAPERS):
            shutil.rmtree(stale)
    notebooks = {f"{page.parent.name}/{page.name}" for page in _site().glob("*/0*.html")}
    outputs.write(_site() / "style.css", (_HERE / "templates" / "style.css").read_bytes())
    _page("ledger.html", "ledger.html", title="The ledger", ledger=ledger.set_index("verdict").reset_index())
    _page(
        "index.html",
        "index.html",
        title="Does confidence drift from accuracy?",
        claims=claims.by_paper(ledger),
        tally=tally(ledger),
        runs=runs,
        side_by_side=side_by_side(),
        notebooks=notebooks,
        has_causes=(paths.figures(paths.PAPERS) / "ece_causes.png").exists(),
    )
    return _site() / "index.html"
