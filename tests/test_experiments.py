"""What a reader tries in a notebook never passes for the shipped result, and one command undoes it."""

import subprocess

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from shipped import list_shipped
from support import run

from caldrift import CaldriftError, compendium, experiments, notebook, outputs, paths
from caldrift.collect.validate.trials import validate
from caldrift.run import Run

RUN = "cdur-smollm2"
OPEN = f'from caldrift.notebook import open_run\nrun = "{RUN}"\nstudy = open_run(globals(), "stage")'
LOAD, EXCLUDE = 'rows = study.load("trials")', "rows = rows[rows.condition != 'none']"
COUNT = 'study.save("counted", rows.groupby("seed").size().reset_index(name="n"))'
NEXT = 'study.save("total", study.load("counted")[["n"]].sum().to_frame("n"))'
ELSEWHERE = f'from caldrift import outputs\nseen = outputs.load("{RUN}", "counted").n.sum()'
SHIPPED = {"first": [OPEN, LOAD, EXCLUDE, COUNT], "second": [OPEN, NEXT], "evidence": [ELSEWHERE]}
ONE_SEED = [OPEN, LOAD, EXCLUDE, "rows = rows[rows.seed == 1]", COUNT]


def git(*words):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
    return subprocess.run(command, cwd=paths.root(), check=True, capture_output=True, text=True).stdout


def write(name, cells):
    made = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    paths.write_atomically(paths.root() / f"notebooks/{name}.ipynb", nbformat.writes(made).encode())


@pytest.fixture
def kernel(home, server, monkeypatch):
    """Runs cells as a fresh kernel would, in a compendium whose results are committed."""
    run(server, run=RUN, n_questions=2, seeds=[1, 2])
    Run(RUN).save("trials", validate(RUN).trials)
    for name, cells in SHIPPED.items():
        write(name, cells)
    list_shipped(home / "notebooks", paths.shipped())
    shell = InteractiveShell.instance()

    def execute(cells):
        shell.reset()
        for state in ("_followed", "_used", "_told"):
            monkeypatch.setattr(experiments, state, set())
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns

    execute(SHIPPED["first"]), execute(SHIPPED["second"])
    (home / ".gitignore").write_text("/experiments/\n.cache/\n")
    git("init", "-q"), git("add", "."), git("commit", "-qm", "Shipped")
    yield execute
    execute([])
    InteractiveShell.clear_instance()


def total(folder):
    return int((folder / f"data/processed/{RUN}/total.csv").read_text().split()[1])


def test_the_shipped_notebooks_write_in_place_and_name_their_run(kernel, home, capsys):
    (paths.processed(RUN) / "counted.csv").unlink()
    kernel([OPEN, f'# Parameters\nrun = "{RUN}"\n', LOAD, EXCLUDE, COUNT])
    said = capsys.readouterr()
    assert (git("status", "--short"), total(home), paths.experiments().exists()) == ("", 12, False)
    assert f"shows the run {RUN}: a cdur study of toy" in said.out and "experiment" not in said.err


@pytest.mark.parametrize(
    ("cells", "counted"),
    [(ONE_SEED, 6), ([OPEN, LOAD, COUNT], 16), ([OPEN, "# Parameters\nseed = 1", LOAD, "rows = rows[:1]", COUNT], 1)],
    ids=["a cell added", "a cell deleted", "a parameter"],
)
def test_an_experiment_is_kept_apart_and_named_wherever_it_shows(kernel, home, capsys, cells, counted):
    kernel(cells)
    assert "this is an experiment" in capsys.readouterr().err
    kernel(SHIPPED["second"])
    assert "this is an experiment" in capsys.readouterr().err
    assert (total(paths.experiments()), total(home), git("status", "--short")) == (counted, 12, "")
    assert kernel(SHIPPED["evidence"])["seen"] == 12


def test_a_build_never_carries_on_an_experiment(kernel, home, monkeypatch):
    kernel(ONE_SEED)
    monkeypatch.setenv(paths.OUTPUT_LIST, str(paths.experiments() / "listing"))
    kernel(SHIPPED["second"])
    assert git("status", "--short") == ""
    assert [path.name for path in paths.experiments().rglob("*.csv")] == ["counted.csv"]


def test_looking_around_and_undoing_an_edit_leave_nothing_behind(kernel):
    kernel(ONE_SEED)
    kernel([OPEN, LOAD, "rows.head()", EXCLUDE, COUNT])
    assert list(paths.experiments().rglob("*.csv")) == []


def test_an_experiment_cannot_discard_a_shipped_table(kernel):
    kernel([OPEN, 'study.discard("total")'])
    assert git("status", "--short") == ""


def test_a_run_of_ones_own_is_written_in_place(kernel, server):
    run(server, n_questions=1)
    Run("mine").save("trials", validate("mine").trials)
    kernel([cell.replace(RUN, "mine") for cell in ONE_SEED])
    assert outputs.load("mine", "counted").n.to_list() == [3]


def test_restore_brings_everything_back_and_loses_nothing(kernel, home):
    write("first", ONE_SEED)
    (home / "notebooks/second.ipynb").unlink()
    write("mine", [LOAD])
    kernel(ONE_SEED)
    assert "experiments/kept-1/" in compendium.restore()
    assert git("status", "--short") == "?? notebooks/mine.ipynb\n"
    assert "seed == 1" in (home / "experiments/kept-1/replaced/notebooks/first.ipynb").read_text()
    assert (home / f"experiments/kept-1/data/processed/{RUN}/counted.csv").exists()
    assert kernel([OPEN, 'n = study.load("counted").n.sum()'])["n"] == 12
    assert compendium.restore() == "The notebooks and results are as they were shipped."


def test_without_git_the_packaged_notebooks_are_restored(laid_out):
    shipped = (laid_out / "notebooks/02_validate.ipynb").read_bytes()
    write("02_validate", [LOAD])
    compendium.restore()
    assert (laid_out / "notebooks/02_validate.ipynb").read_bytes() == shipped


@pytest.mark.parametrize(("name", "study"), [("my run", "cdur"), ("talk", "cdur"), ("../x", None)])
def test_a_wrong_run_gets_the_list_of_runs(server, name, study):
    run(server, n_questions=1)
    run(server, run="talk", study="sacd", n_questions=1, max_calls=8)
    with pytest.raises(CaldriftError, match="runs are mine"):
        notebook.open_run({"run": name}, "stage", study)
