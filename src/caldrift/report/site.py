"""The static report: plain files under report/ that open without a server or a network, and are safe to publish."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from caldrift import outputs, paths
from caldrift.analysis.text import tables
from caldrift.analysis.text.labels import model_names
from caldrift.collect import manifest
from caldrift.evidence import findings as evidence
from caldrift.report import claims, exhibits, findings, ledger_page, titles
from caldrift.report.exhibits import MOST_ROWS as MOST_ROWS
from caldrift.report.findings import analysed_runs as analysed_runs
from caldrift.report.findings import study_of as study_of
from caldrift.report.ledger import tally
from caldrift.report.transcripts import confident_errors, transcripts
from caldrift.run import Run

PAGE, MOST_TRANSCRIPTS = 250, 25_000
_HERE = Path(__file__).parent
_SIDE_BY_SIDE = ["n", "left_out", "accuracy", "confidence", "gap", "ece", "brier", "auroc", "tokens"]
_LEADING = ((paths.EVIDENCE, "forest"), (paths.PAPERS, "ece_causes"), (paths.PAPERS, "cdur_lower_bounds"))
_UNPUBLISHED_NOTEBOOKS = ("06_report",)  # The front page says the same.


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE / "templates"), autoescape=True)
    environment.filters["table"] = outputs.table_html
    environment.filters["sentence"] = outputs.sentence_html
    environment.tests["decision"] = findings.is_decision
    environment.globals |= {"papers": titles.PAPERS, "unfinished": findings.unfinished, "main": findings.main}
    return environment


def side_by_side() -> pd.DataFrame:
    """Every run's models and conditions, with all turns and seeds pooled."""
    frames = [outputs.load(run, "summary").assign(run=run) for run in analysed_runs()]
    named = [frame.assign(model=frame.model.map(model_names(frame.model))) for frame in frames]
    columns = ["run", "model", "condition", *_SIDE_BY_SIDE]
    return pd.concat(named, ignore_index=True)[columns] if named else pd.DataFrame(columns=columns)


def _executed(folder: str) -> list[Path]:
    """Those of an unlicensed run are held back, since a notebook may quote its responses."""
    found = [] if exhibits.is_unlicensed(folder) else (paths.root() / "build" / folder).glob("0[2-9]_*.ipynb")
    return sorted(path for path in found if path.stem not in _UNPUBLISHED_NOTEBOOKS)


class _Site:
    """Knows what it has written, so that it links only to that, and deletes the rest."""

    def __init__(self) -> None:
        self.root = paths.root() / "report"
        self.files: set[str] = set()

    def write(self, name: str, content: bytes) -> None:
        outputs.write(self.root / name, content)
        self.files.add(name)

    def page(self, name: str, template: str, **values: Any) -> None:
        html = _templates().get_template(template).render(up="../" * name.count("/"), files=self.files, **values)
        self.write(name, html.encode(errors="replace"))

    def notebook_pages(self, folder: str, study: str, parent: str) -> dict[str, str]:
        """Returns each page's title."""
        from caldrift.report.notebooks import as_html, title_of

        links = {path.stem: f"../{paths.PAPERS}/{path.stem}.html" for path in _executed(paths.PAPERS)}
        links |= {path.stem + end: f"{path.stem}.html" for path in _executed(folder) for end in ("", f"_{study}")}
        links |= dict.fromkeys(("00_start", *_UNPUBLISHED_NOTEBOOKS), "../index.html")
        pages = {f"{path.stem}.html": title_of(path) for path in _executed(folder)}
        for path, (name, title) in zip(_executed(folder), pages.items(), strict=True):
            self.page(f"{folder}/{name}", "notebook.html", title=title, parent=parent, body=as_html(path, links))
        return pages

    def transcript_pages(self, run: str, parent: str) -> dict[str, Any]:
        if exhibits.is_unlicensed(run) or not (manifest.exists(run) and outputs.has(run, "trials")):
            return {}
        wrong, scope = confident_errors(Run(run))
        entries = list(transcripts(run, wrong.head(MOST_TRANSCRIPTS)))
        pages = [f"wrong-{start // PAGE + 1}.html" for start in range(0, len(entries), PAGE)]
        about = {"wrong": len(wrong), "shown": len(entries), "scope": scope, "pages": pages}
        for number, name in enumerate(pages):
            own = {"entries": entries[number * PAGE : (number + 1) * PAGE], "current": name, "parent": parent}
            self.page(f"{run}/{name}", "transcripts.html", title="Wrong and confident answers", **own, **about)
        return about

    def folder_page(self, folder: str, title: str, study: str = "", **values: Any) -> None:
        pictures = exhibits.pictures(folder)
        for picture in pictures:
            self.write(f"{folder}/{picture.name}.bare.png", picture.png)
        self.page(
            f"{folder}/index.html",
            "run.html",
            title=title,
            folder=folder,
            paper=titles.PAPER_OF.get(study),
            pictures=pictures,
            tables=exhibits.tables_of(folder, study),
            notebooks=self.notebook_pages(folder, study, title),
            unlicensed=exhibits.is_unlicensed(folder),
            **values,
        )

    def prune(self) -> None:
        """An earlier report may hold what must not be published. Hidden files, such as .git, are not ours."""
        for folder in self.root.glob("[!.]*/"):
            for path in folder.glob("[!.]*"):
                if path.is_file() and f"{folder.name}/{path.name}" not in self.files:
                    path.unlink()
            if not any(folder.iterdir()):
                folder.rmdir()


def write_site(ledger: pd.DataFrame) -> Path:
    site, runs = _Site(), {run: titles.of_run(run, study_of(run)) for run in analysed_runs()}
    found = {run: findings.of_run(run) for run in runs}
    for folder in (*runs, *titles.FOLDERS):
        for path in exhibits.publishable(folder):
            site.write(f"{folder}/{path.name}", path.read_bytes())
    for run, title in runs.items():
        site.folder_page(run, title, study_of(run), findings=found[run], **site.transcript_pages(run, title))
    site.folder_page(paths.PAPERS, titles.FOLDERS[paths.PAPERS])
    if evidence.exists():
        site.folder_page(paths.EVIDENCE, titles.FOLDERS[paths.EVIDENCE], findings=evidence.findings())
    site.write("style.css", (_HERE / "templates" / "style.css").read_bytes())
    site.write("ledger.csv", outputs.csv_bytes(ledger))
    counts = tally(ledger).set_index("paper").rename_axis(None).T.reset_index(names="Verdict")
    site.page(
        "ledger.html", "ledger.html", title="Every printed number", ledger=ledger_page.by_paper(ledger), tally=counts
    )
    leading = [(folder, name) for folder, name in _LEADING if f"{folder}/{name}.bare.png" in site.files]
    site.page(
        "index.html",
        "index.html",
        title="Does a model's confidence drift from its accuracy?",
        claims=claims.by_paper(ledger),
        leading=[(folder, exhibits.picture(folder, name)) for folder, name in leading[:1]],
        tally=counts,
        runs=runs,
        findings=found,
        side_by_side=tables.for_readers(side_by_side()),
    )
    site.prune()
    return site.root / "index.html"
