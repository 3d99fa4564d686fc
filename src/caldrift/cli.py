"""The command behind the Makefile. Parameters are NAME=VALUE, in either letter case."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from caldrift import compendium, paths
from caldrift.errors import CaldriftError
from caldrift.user_tables import locate, read_text

DEMO = {"model": "ollama/SmolLM2-360M-Instruct", "n_questions": 8, "seeds": [1], "concurrency": 4}
_DEMO_BY_STUDY: dict[str, dict[str, Any]] = {
    "cdur": {"run": "demo"},
    "sacd": {"run": "demo-sacd", "n_questions": 3, "reply_tokens": 128},
    "cabstop": {"run": "demo-cabstop", "interval": 48, "max_tokens": 192},
}


def parameters(pairs: Sequence[str]) -> dict[str, Any]:
    """The parameter file's values, overridden by those given directly."""
    if stray := [pair for pair in pairs if "=" not in pair]:
        raise CaldriftError(f"expected NAME=VALUE, not {stray[0]!r}")
    given = {name.lower(): value for name, _, value in (pair.partition("=") for pair in pairs) if value}
    if not (file := given.pop("params", None)):
        return given
    try:
        saved = yaml.safe_load(read_text(locate(file), 2**20)) or {}
    except yaml.YAMLError as fault:
        raise CaldriftError(f"{file} is not valid YAML: {' '.join(str(fault).split())[:200]}") from None
    if not isinstance(saved, dict):
        raise CaldriftError(f"{file} must hold lines of the form 'name: value'")
    return {str(name).lower(): value for name, value in saved.items()} | given


def _analyse(run: str, make: str) -> None:
    if subprocess.run(
        [make, "--no-print-directory", f"build/{run}/05_figures.ipynb"], cwd=paths.root(), check=False
    ).returncode:
        raise CaldriftError(f"the analysis of run {run!r} failed; its raw files are safe")
    from caldrift.report import findings, site

    print(*findings.BY_STUDY[site.study_of(run)](run), sep="\n")
    print(
        f"Tables are in data/processed/{run}/ and figures in figures/{run}/. `make all` adds them to the report.",
        flush=True,
    )


def _by_study(given: dict[str, Any]) -> list[dict[str, Any]]:
    """The parameters of each study asked for. Several studies make a run each, named RUN-STUDY."""
    from caldrift.collect.settings import STUDY_FIELDS

    named = given.get("study", "cdur")
    studies = named if isinstance(named, list) else str(named).replace("both", "cdur,sacd").split(",")
    jobs = []
    for study in (str(study).strip() for study in studies):
        foreign = {name for other in studies if other != study for name in STUDY_FIELDS.get(other, ())}
        job = {name: value for name, value in given.items() if name not in foreign} | {"study": study}
        if len(studies) > 1 and "run" in job:
            job["run"] = f"{job['run']}-{study}"
        jobs.append(job if given.keys() & {"model", "base_url"} else DEMO | _DEMO_BY_STUDY.get(study, {}) | job)
    return jobs


def _run(given: dict[str, Any], make: str) -> None:
    from caldrift.build import execute
    from caldrift.collect.settings import Settings, checked

    jobs = [(job, checked(Settings, job)) for job in _by_study(given)]  # All are checked before any starts.
    for job, settings in jobs:
        index, shards = settings.shard
        name = "01_collect" if shards == 1 else f"01_collect-{index}-of-{shards}"
        execute("01_collect", paths.root() / "build" / settings.run / f"{name}.ipynb", job, live=True)
        if shards > 1:
            print("When every shard is done, put their files in one folder and run `make all`.")
        elif not settings.dry_run:
            _analyse(settings.run, make)


def _import(given: dict[str, Any], make: str) -> None:
    from caldrift.collect.importer import ImportSettings, import_responses
    from caldrift.collect.settings import checked

    settings = checked(ImportSettings, given)
    print(import_responses(settings), flush=True)
    _analyse(settings.run, make)


def _dispatch(args: argparse.Namespace) -> None:
    match args.command:
        case "init":
            print(compendium.init(args.folder))
        case "clean":
            compendium.clean()
        case "run":
            _run(parameters(args.parameters), args.make)
        case "import":
            _import(parameters(args.parameters), args.make)
        case "fetch":
            from caldrift.collect.authors import fetch

            print(fetch())
        case "execute":
            from caldrift.build import execute

            execute(args.notebook, args.target.resolve(), parameters(args.parameters))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("caldrift", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("init", help="lay out a compendium").add_argument(
        "folder", type=Path, nargs="?", default=Path()
    )
    for name, purpose in {
        "run": "collect a run, then analyse it",
        "import": "import responses, then analyse them",
    }.items():
        command = commands.add_parser(name, help=purpose)
        command.add_argument("--make", default="make", help="the make program to analyse with")
        command.add_argument("parameters", nargs="*", metavar="NAME=VALUE")
    commands.add_parser("fetch", help="download and convert the SACD authors' files")
    commands.add_parser("clean", help="delete what can be rebuilt")
    execute = commands.add_parser("execute", help="run one notebook")
    execute.add_argument("notebook")
    execute.add_argument("target", type=Path)
    execute.add_argument("parameters", nargs="*", metavar="NAME=VALUE")
    try:
        _dispatch(parser.parse_args(argv))
    except (CaldriftError, OSError) as fault:
        print(f"caldrift: {fault}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\ncaldrift: interrupted. What had arrived is saved, and the same command resumes.", file=sys.stderr)
        return 130
    return 0
