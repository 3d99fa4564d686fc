"""Finding and opening a user's file."""

from pathlib import Path

from caldrift import paths
from caldrift.errors import CaldriftError

MAX_BYTES = 2**30
_UNREAD = (".xls", ".ods", ".numbers", ".zip", ".gz", ".pkl", ".pickle", ".arrow", ".feather")


def locate(file: str | Path) -> Path:
    return paths.root() / Path(file).expanduser()


def check_file(path: Path, limit: int = MAX_BYTES) -> None:
    if not path.is_file():
        raise CaldriftError(f"there is no file {paths.shown(path)!r}")
    if path.stat().st_size > limit:
        raise CaldriftError(f"{path.name} is larger than the limit of {limit // 2**20} MB")
    if path.suffix.lower() in _UNREAD:
        raise CaldriftError(f"{path.name}: {path.suffix} files are not read; give CSV, JSONL, JSON, Parquet or xlsx")


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        check_file(path, limit)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CaldriftError(f"{path.name} is not UTF-8 text; save it as 'CSV UTF-8' or as UTF-8 JSONL") from None
    except OSError as fault:
        raise CaldriftError(f"cannot read {path.name}: {fault.strerror}") from None


def missing_extra(path: Path, extra: str, package: str) -> CaldriftError:
    return CaldriftError(f"reading {path.name} needs caldrift's extra {extra!r}: run `pip install {package}` beside it")
