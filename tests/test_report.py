"""The report of the shipped runs, with the committed notebooks standing for those of a build."""

import re
import shutil

import browser
import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from shipped import CHECKOUT, RUNS, copy_shipped

from caldrift import outputs, paths
from caldrift.report import exhibits, site
from caldrift.report.findings import study_of
from caldrift.report.ledger import ledger
from caldrift.report.notebooks import as_html

UNLICENSED = "a made-up stand-in for an unlicensed answer"


def stand_in_for_a_build(home):
    def place(name, folder, built):
        (home / "build" / folder).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(CHECKOUT / f"notebooks/{name}.ipynb", home / f"build/{folder}/{built}.ipynb")

    for run in (*RUNS[:3], paths.AUTHORS_RUN):
        place("02_validate", run, "02_validate")
        for stage in ("03_metrics", "04_stats", "05_figures"):
            place(f"{stage}_{study_of(run)}", run, stage)
    for name in ("05_lockin", "06_audit_cdur", "06_audit_sacd", "07_evidence"):
        place(name, paths.PAPERS, name)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    home = tmp_path_factory.mktemp("report")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALDRIFT_HOME", str(home))
        copy_shipped(home)
        stand_in_for_a_build(home)
        outputs.save(paths.AUTHORS_RUN, "trials", pd.DataFrame({"answer": [UNLICENSED]}))
        for left in ("sacd-authors/wrong-1.html", "deleted-run/trials.csv", ".git/HEAD"):
            outputs.write(home / "report" / left, b"kept" if ".git" in left else UNLICENSED.encode())
        return site.write_site(ledger()).parent


@pytest.fixture(scope="module")
def pages(report):
    return {path: BeautifulSoup(path.read_text(), "html.parser") for path in report.rglob("*.html")}


@pytest.fixture(scope="module")
def tab():
    with browser.tab() as page:
        yield page


def test_no_page_is_wider_than_the_window(report, tab):
    assert browser.too_wide(tab, report) == []


def test_the_browser_would_notice_a_wide_page(home, tab):
    (home / "wide.html").write_text('<body style="margin:0"><details><div style="width:400px">x</div></details>')
    assert browser.too_wide(tab, home) == [("wide.html", 375, 400)]


def test_the_first_screen_has_both_papers_and_a_figure(report, tab):
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.goto((report / "index.html").as_uri())
    for selector in (".lead section:nth-child(1) .verdict", ".lead section:nth-child(2) .verdict", ".lead img"):
        assert tab.locator(selector).first.bounding_box()["y"] < 760, selector
    looks = tab.eval_on_selector_all(".verdict", "all => all.map(v => [v.className, getComputedStyle(v).color])")
    assert len({kind for kind, _ in looks}) == len({colour for _, colour in looks}) >= 3


@pytest.mark.parametrize("width", browser.WIDTHS)
def test_the_ledger_shows_whole_entries(report, tab, width):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.goto((report / "ledger.html").as_uri())
    cut = "all => all.filter(p => p.scrollWidth > p.clientWidth || p.getBoundingClientRect().right > innerWidth).length"
    assert tab.eval_on_selector_all(".entry p", cut) == 0
    assert tab.locator(".entry").count() == 168
    assert set(tab.locator(".entry:visible .verdict").all_inner_texts()) == {"differs", "impossible"}
    assert all("The conclusion" in text for text in tab.locator(".entry:visible").all_inner_texts())


def test_every_link_leads_somewhere(pages):
    anchors = {path: {tag["id"] for tag in page.select("[id]")} for path, page in pages.items()}
    for path, page in pages.items():
        for link in (tag.get("href") or tag["src"] for tag in page.select("[href], [src]")):
            if not link.startswith(("https:", "data:")):
                name, _, anchor = link.partition("#")
                target = (path.parent / name).resolve() if name else path
                assert target.exists() and (not anchor or anchor in anchors[target]), (path, link)


def test_a_verdict_leads_to_a_figure_to_a_table_and_each_page_to_its_run(report, pages):
    cards = pages[report / "index.html"].select(".claim")
    assert len(cards) > 12
    assert [card.h3.text for card in cards if not card.select("a > .verdict")] == []
    for path, page in pages.items():
        without = {figure["id"] for figure in page.select("figure") if not figure.select("a[href$='.csv']")}
        assert without <= {"cdur_figure1", "cdur_figure4"}, "only a schematic has no table"
        assert [h.text for h in page.select("h1, h2, h3") if re.fullmatch(r"[a-z\d_-]+", h.text)] == [], path
        if path.parent != report and path.name != "index.html":
            assert page.select_one(".back a")["href"] == "index.html"


def test_a_run_has_one_count_of_wrong_and_confident_answers(report, pages):
    for run in ("cdur-smollm2", "cabstop-smollm2"):
        counted = pd.read_csv(report / run / "summary.csv").wrong_confident.sum()
        transcripts = [t for path in report.glob(f"{run}/wrong-*.html") for t in pages[path].select("details")]
        assert f"the {counted} wrong and confident answers" in pages[report / run / "index.html"].text
        assert len(transcripts) == counted
        assert all(transcript.select(".turn") for transcript in transcripts)


def test_nothing_unlicensed_is_published(report):
    assert [path for path in report.rglob("*.*") if path.is_file() and UNLICENSED.encode() in path.read_bytes()] == []
    assert [path.name for path in report.glob("sacd-authors/*.html")] == ["index.html"]
    assert (report / "cdur-smollm2/trials.csv").exists() and (report / ".git/HEAD").exists()


def test_a_notebook_page_has_formulas_and_no_path_of_this_machine(home):
    warnings = [
        new_output("stream", name="stderr", text=text) for text in ("/home/me/x.py: old\n", "caldrift: 3 lost\n")
    ]
    prose = new_markdown_cell("$x^2$, [on](04_stats_cdur.ipynb), [the guide](../docs/guide.md)")
    nbformat.write(new_notebook(cells=[prose, new_code_cell(outputs=warnings)]), home / "n.ipynb")
    page = BeautifulSoup(as_html(home / "n.ipynb", {"04_stats_cdur": "04_stats.html"}), "html.parser")
    assert page.select("math msup") and [link["href"] for link in page.select("a")] == ["04_stats.html"]
    assert "3 lost" in page.text and "/home/me" not in page.text


def test_a_run_on_the_authors_questions_is_held_back_too(home):
    copy_shipped(home)
    assert not exhibits.is_unlicensed("sacd-smollm2")
    shutil.copytree(paths.raw("sacd-smollm2"), paths.raw(paths.AUTHORS_RUN))
    assert [exhibits.is_unlicensed(run) for run in ("sacd-smollm2", "cdur-smollm2")] == [True, False]
