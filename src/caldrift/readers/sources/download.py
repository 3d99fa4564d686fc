"""The one way that public files arrive: from a pinned commit or a folder of copies, and always checksummed."""

import hashlib
import logging
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from caldrift import paths
from caldrift.errors import CaldriftError

HOST = "https://raw.githubusercontent.com"
_RETRIES = 3  # pooch waits 1, 2 and 3 seconds.
_TIMEOUTS = (4, 30)  # Seconds to connect, and of silence.
_AT_ONCE = 8
Files = Mapping[str, Path]  # By their paths in the repository.


class Unreachable(Exception):
    pass


@dataclass(frozen=True)
class Pinned:
    repository: str
    commit: str
    listing: str  # The file of checksums beside this module.
    licence: str = "none"

    @property
    def owner(self) -> str:
        return self.repository.partition("/")[0]

    @property
    def address(self) -> str:
        return f"{HOST}/{self.repository}/{self.commit}"

    def checksums(self) -> dict[str, str]:
        lines = Path(__file__).with_name(self.listing).read_text().splitlines()
        return {path: digest for digest, path in map(str.split, lines)}

    def refusal(self, path: str) -> CaldriftError:
        return CaldriftError(
            f"wrong checksum for {self.repository}/{path}; it is not the file of commit {self.commit[:7]}"
        )


def copied(source: Pinned, variable: str, within: str = "") -> Files | None:
    """The verified files in the folder that an environment variable names. They are only read."""
    if not (named := os.environ.get(variable)):
        return None
    files, folder = {}, paths.root() / Path(named).expanduser() / within
    for path, digest in source.checksums().items():
        if not (folder / path).is_file():
            raise CaldriftError(f"{variable} has no file {Path(within, path)}")
        if hashlib.sha256((folder / path).read_bytes()).hexdigest() != digest:
            raise source.refusal(path)
        files[path] = folder / path
    return files


def _status(fault: Any) -> int:
    return fault.response.status_code


def downloaded(source: Pinned, address: str) -> Files:
    """The verified files in the cache. Only those that are absent or damaged are asked for, so it resumes."""
    import pooch  # Not above: in a notebook without widgets, importing it prints a warning.
    import requests
    from urllib3.exceptions import MaxRetryError

    checksums, folder = source.checksums(), paths.root() / ".cache" / "sources" / source.repository
    store = pooch.Pooch(folder, f"{address}/", checksums, retry_if_failed=_RETRIES)
    pooch.get_logger().setLevel(logging.WARNING)  # It would log a line for each file.
    reached = False

    def transfer(url: str, target: str, _: object) -> None:
        """pooch tries again after any error of requests. An `Unreachable` ends that."""
        nonlocal reached
        try:
            pooch.HTTPDownloader(chunk_size=2**16, timeout=_TIMEOUTS)(url, target, store)
        except requests.ConnectionError as fault:
            if not reached and isinstance(fault.args[0], MaxRetryError):
                raise Unreachable("no connection") from None
            raise
        except requests.HTTPError as fault:
            if (status := _status(fault)) < 500 and status not in (408, 429):
                raise Unreachable(f"HTTP {status}") from None
            raise
        reached = True

    def fetch(path: str) -> Path:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)  # In pooch, threads would race to make it.
        try:
            return Path(store.fetch(path, downloader=transfer))
        except requests.HTTPError as fault:
            raise Unreachable(f"HTTP {_status(fault)}") from None
        except requests.RequestException as fault:
            raise Unreachable(type(fault).__name__) from None
        except ValueError:
            raise source.refusal(path) from None

    with ThreadPoolExecutor(_AT_ONCE) as pool:  # After an error, `map` cancels the files that have not started.
        arriving = tqdm(pool.map(fetch, checksums), source.owner, len(checksums), leave=False, unit="file", delay=1)
        return dict(zip(checksums, arriving, strict=True))


def files_of(source: Pinned) -> Files:
    """From CALDRIFT_SOURCES, laid out as <owner>/<name>/<path>, or else from GitHub."""
    try:
        return copied(source, "CALDRIFT_SOURCES", source.repository) or downloaded(source, source.address)
    except Unreachable as fault:
        raise CaldriftError(
            f"could not download {source.repository} ({fault}); check the network. The saved tables and figures are "
            "unchanged, and the same command resumes. CALDRIFT_SOURCES can name a folder with the files"
        ) from None
