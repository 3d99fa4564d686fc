"""Executing a notebook for make, through papermill and in a kernel of its own."""

import logging
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

from caldrift import paths
from caldrift.errors import CaldriftError


class _ThisPython(KernelSpecManager):
    """A user's own `python3` kernel may point at another environment."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=[*launch, "--HistoryManager.enabled=False"], language="python")


def _become_kernel(orders: Connection) -> None:
    from ipykernel.kernelapp import IPKernelApp

    os.setsid()
    multiprocessing.current_process().daemon = False  # Or a notebook could start no process of its own.
    arguments = orders.recv()
    IPKernelApp.launch_instance(arguments, parent_handle=os.getppid())


class _Forked(LocalProvisioner):
    """A kernel that is a copy of this process, and so has its imports. It is made before any event loop runs."""

    def __init__(self) -> None:
        super().__init__(kernel_spec=_ThisPython().get_kernel_spec(""))
        theirs, self._orders = multiprocessing.Pipe(duplex=False)
        self._kernel = multiprocessing.get_context("fork").Process(target=_become_kernel, args=(theirs,), daemon=True)
        self._kernel.start()

    async def launch_kernel(self, cmd: list[str], **_: Any) -> Any:
        self._orders.send(cmd[cmd.index("-f") :])
        self.process, self.pgid = self._kernel, self._kernel.pid  # type: ignore[assignment]
        return self.connection_info

    async def poll(self) -> int | None:
        return self._kernel.exitcode

    async def send_signal(self, signum: int) -> None:
        if self._kernel.is_alive():
            await super().send_signal(signum)

    async def wait(self) -> int | None:
        self._kernel.kill()
        self._kernel.join()
        self.process = None
        return self._kernel.exitcode


def _run_notebook(source: Path, parameters: Mapping[str, Any], live: bool, sockets: Path, fork: bool) -> Any:
    forked = _Forked() if fork else None

    class Kernel(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            # Not TCP, where kernels that start side by side can race for a port.
            super().__init__(kernel_spec_manager=_ThisPython(), transport="ipc", ip=str(sockets), **options)
            if forked:
                self.provisioner, forked.parent = forked, self

    for name in ("papermill", "asyncio"):  # On Ctrl-C they would log the kernel's end as a crash.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return papermill.execute_notebook(
            source,
            None,
            dict(parameters),
            progress_bar=False,
            request_save_on_cell_execute=False,
            stdout_file=sys.stdout if live else None,
            stderr_file=sys.stderr,
            kernel_manager_class=Kernel,
            shutdown_kernel="immediate",
        )
    except papermill.PapermillExecutionError as fault:
        if fault.ename in ("CaldriftError", "CallFailed"):
            raise CaldriftError(fault.evalue) from None
        if fault.ename in ("OSError", "PermissionError"):  # Such as a full disk.
            raise CaldriftError(f"{source.name} stopped: {fault.evalue}") from None
        fault.add_note(f"This happened in notebooks/{source.name}.")
        raise


def execute(notebook: str, target: Path, parameters: Mapping[str, Any], live: bool = False, fork: bool = False) -> None:
    """Runs a notebook through papermill. `target` appears only if it succeeds, with a list of its outputs for make."""
    source = paths.root() / "notebooks" / f"{notebook}.ipynb"
    if not source.exists():
        raise CaldriftError(f"there is no notebooks/{source.name} here; `caldrift init` lays out a compendium")
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # A socket's path must be short.
        listing = Path(scratch, "outputs")
        listing.touch()
        os.environ[paths.OUTPUT_LIST] = str(listing)
        os.environ["CALDRIFT_TERMINAL"] = str(int(sys.stderr.isatty()))  # A kernel cannot see where its output goes.
        executed = _run_notebook(source, parameters, live, Path(scratch, "kernel"), fork)
        made = " ".join(sorted(set(listing.read_text().split())))
    if made:  # If one of them is deleted, make runs the notebook again.
        paths.write_atomically(target.with_suffix(".d"), f"{paths.shown(target)}: {made}\n{made}:\n".encode())
    paths.write_atomically(target, nbformat.writes(executed).encode(errors="replace"))
