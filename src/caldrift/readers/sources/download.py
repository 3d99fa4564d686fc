"""The one way that public files arrive: from a pinned commit or a folder of copies, and always checksummed."""

import hashlib
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import httpx
from tqdm import tqdm

from caldrift import paths
from caldrift.client.faults import Transient, classify
from caldrift.errors import CaldriftError

HOST = "https://raw.githubusercontent.com"
_PAUSES = (1, 2, 3)  # Seconds before each further try, unless the host asks for more.
_TIMEOUT = httpx.Timeout(30, connect=4)
_AT_ONCE = 8
Files = Mapping[str, Path]  # By their paths in the repository.


class Unreachable(Exception):
    """A download failed for good. The message is the reason, in a few words."""


@dataclass(frozen=True)
class Pinned:
    """Files of a GitHub repository, at one commit."""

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


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def copied(source: Pinned, variable: str, within: str = "") -> Files | None:
    """The verified files in the folder that an environment variable names. They are only read."""
    if not (named := os.environ.get(variable)):
        return None
    files, folder = {}, paths.root() / Path(named).expanduser() / within
    for path, digest in source.checksums().items():
        if not (folder / path).is_file():
            raise CaldriftError(f"{variable} has no file {Path(within, path)}")
        if _digest((folder / path).read_bytes()) != digest:
            raise source.refusal(path)
        files[path] = folder / path
    return files


def _client() -> httpx.Client:
    """httpx itself reads SSL_CERT_FILE and the proxy variables."""
    try:
        return httpx.Client(timeout=_TIMEOUT, follow_redirects=True)
    except OSError as fault:
        raise Unreachable(f"cannot read the certificates in SSL_CERT_FILE: {fault.strerror}") from None
    except (ImportError, ValueError, httpx.InvalidURL):  # Not echoed: a proxy's address may hold a password.
        raise Unreachable("HTTPS_PROXY or ALL_PROXY is no usable proxy; SOCKS needs `pip install socksio`") from None


def _get(client: httpx.Client, url: str, reached: Event) -> bytes:
    """One try. A `Transient` fault merits another, but a host that has never answered does not."""
    try:
        response = client.get(url)
    except httpx.RequestError as fault:
        if "CERTIFICATE_VERIFY_FAILED" in str(fault):
            raise Unreachable("the host's certificate is not trusted; SSL_CERT_FILE can name its authority") from None
        if isinstance(fault, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError) and not reached.is_set():
            raise Unreachable("no connection") from None
        raise Transient(type(fault).__name__) from None
    reached.set()
    if response.is_success:
        return response.content
    if isinstance(refusal := classify(response, None, ""), Transient):
        raise Transient(f"HTTP {response.status_code}", wait=refusal.wait)
    raise Unreachable(f"HTTP {response.status_code}")


def downloaded(source: Pinned, address: str) -> Files:
    """The verified files in the cache. Only those that are absent or damaged are asked for, so it resumes."""
    checksums, folder = source.checksums(), paths.root() / ".cache" / "sources" / source.repository
    files = {path: folder / path for path in checksums}
    wanted = [
        path for path, file in files.items() if not file.exists() or _digest(file.read_bytes()) != checksums[path]
    ]
    reached, ended = Event(), Event()

    def fetch(client: httpx.Client, path: str) -> None:
        failure: Exception
        for pause in (*_PAUSES, 0):
            try:
                if _digest(content := _get(client, f"{address}/{path}", reached)) == checksums[path]:
                    return paths.write_atomically(files[path], content)
                failure, asked = source.refusal(path), 0.0
            except Transient as fault:
                failure, asked = Unreachable(str(fault)), fault.wait or 0
            if pause and asked > max(_PAUSES):
                print(f"caldrift: waiting {asked:.0f} s, as the host of {source.repository} asks", file=sys.stderr)
            if not pause or ended.wait(max(pause, asked)):
                break
        raise failure

    if wanted:
        with _client() as client, ThreadPoolExecutor(_AT_ONCE) as pool:
            try:  # After an error, `map` cancels the files that have not started.
                arriving = pool.map(lambda path: fetch(client, path), wanted)
                list(tqdm(arriving, source.owner, len(wanted), leave=False, unit="file", delay=1))
            finally:
                ended.set()  # So that neither an error nor Ctrl-C waits for the other files' pauses.
    return files


def files_of(source: Pinned) -> Files:
    """A source's verified files: from CALDRIFT_SOURCES, laid out as <owner>/<name>/<path>, or else from GitHub."""
    try:
        return copied(source, "CALDRIFT_SOURCES", source.repository) or downloaded(source, source.address)
    except Unreachable as fault:
        raise CaldriftError(
            f"could not download {source.repository} ({fault}); check the network. The saved tables and figures are "
            "unchanged, and the same command resumes. CALDRIFT_SOURCES can name a folder with the files"
        ) from None
