"""Executing notebooks for make, and deleting what they made."""

import logging
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from caldrift import paths
from caldrift.errors import CaldriftError


class _ThisPython(KernelSpecManager):
    """A user's own `python3` kernel may point at another environment."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=[*launch, "--HistoryManager.enabled=False"], language="python")


def _run_notebook(source: Path, parameters: Mapping[str, Any], live: bool, sockets: Path) -> Any:
    class Kernel(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            # Not TCP, where kernels that start side by side can race for a port.
            super().__init__(kernel_spec_manager=_ThisPython(), transport="ipc", ip=str(sockets), **options)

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
        raise


def execute(notebook: str, target: Path, parameters: Mapping[str, Any], live: bool = False) -> None:
    """Runs a notebook through papermill. `target` appears only if it succeeds, with a list of its outputs for make."""
    source = paths.root() / "notebooks" / f"{notebook}.ipynb"
    if not source.exists():
        raise CaldriftError(f"there is no notebooks/{source.name} here; `caldrift init` lays out a compendium")
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # A socket's path must be short.
        listing = Path(scratch, "outputs")
        listing.touch()
        os.environ[paths.OUTPUT_LIST] = str(listing)
        executed = _run_notebook(source, parameters, live, Path(scratch, "kernel"))
        made = " ".join(sorted(set(listing.read_text().split())))
    if made:  # If one of them is deleted, make runs the notebook again.
        paths.write_atomically(target.with_suffix(".d"), f"{paths.shown(target)}: {made}\n{made}:\n".encode())
    paths.write_atomically(target, nbformat.writes(executed).encode(errors="replace"))
