"""Imports the scientific stack once for a whole build. Each notebook then runs in a fresh copy of that process."""

import gc
import json
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module

_ADDRESS = "CALDRIFT_WARM"
_STACK = (
    *("caldrift.build", "ipykernel.kernelapp", "ipykernel.debugger", "pandas", "scipy.stats", "seaborn", "pingouin"),
    *("matplotlib.backends.backend_pdf", "caldrift.notebook", "caldrift.analysis.result", "caldrift.report.runs"),
)
Command = Callable[[Sequence[str]], int]


def _answer(client: socket.socket, command: Command) -> int:
    """Runs one request as its client would have: in its folder, with its environment and its output."""
    _, streams, _, _ = socket.recv_fds(client, 1, 2)
    for number, stream in enumerate(streams, 1):
        os.dup2(stream, number)
    folder, environment, words = json.loads(client.makefile("rb").readline())
    os.chdir(folder)
    os.environ.update(environment)
    os.environ[_ADDRESS] = ""
    return command(words)


def _serve(listener: socket.socket, command: Command, owner: int) -> None:
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # The owner ends this process.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")  # As a kernel would, but in time.
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")  # Likewise.
    gc.disable()
    for module in _STACK:
        import_module(module)
    gc.freeze()
    gc.enable()
    listener.settimeout(1)
    while os.getppid() == owner:
        try:
            client, _ = listener.accept()
        except TimeoutError:
            continue

        def work(client: socket.socket = client) -> None:
            listener.close()
            signal.signal(signal.SIGINT, interrupt)
            status = _answer(client, command)
            with suppress(BrokenPipeError):  # The client was interrupted.
                client.sendall(bytes([status]))

        with client:
            multiprocessing.get_context("fork").Process(target=work).start()


@contextmanager
def serving(command: Command) -> Iterator[None]:
    """Meanwhile, `delegate` in any process started from this one has `command` run in a warm process."""
    if sys.platform != "linux":  # On macOS, system libraries that numpy loads do not survive a fork.
        yield
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        with socket.create_server(address := f"{folder}/warm", family=socket.AF_UNIX) as listener:
            server = multiprocessing.get_context("fork").Process(target=_serve, args=(listener, command, os.getpid()))
            server.start()
        os.environ[_ADDRESS] = address
        try:
            yield
        finally:
            del os.environ[_ADDRESS]
            server.terminate()
            server.join()


def is_inside() -> bool:
    """Whether this is a warm process, which has no threads of its own and may be copied again."""
    return os.environ.get(_ADDRESS) == ""


def delegate(words: Sequence[str]) -> int | None:
    """The exit status of a command that a warm process ran, or None if there is no such process."""
    if not os.environ.get(_ADDRESS):
        return None
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ[_ADDRESS])
        socket.send_fds(server, [b"."], [1, 2])
        server.sendall(json.dumps([os.getcwd(), dict(os.environ), list(words)]).encode() + b"\n")  # noqa: PTH109
        try:
            return (server.recv(1) or b"\1")[0]  # One that crashed has printed why.
        except KeyboardInterrupt:  # Ctrl-C reached the warm process too.
            return 130
