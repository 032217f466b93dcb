"""Take one task to arrays in memory, on the calling thread."""

from __future__ import annotations

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from resample_cli.backends.choice import open_backend
from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import HeldImage
from resample_cli.formats.image import Image
from resample_cli.jobs.job import Destination, open_job
from resample_cli.jobs.result import Result
from resample_cli.jobs.run_task import timed, within_device_memory
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings
from resample_cli.streaming.budget import MIB, Budget
from resample_cli.streaming.workspace import Workspace

# With no file on either side there is nothing to overlap, so tiles serve only Ctrl-C and progress.
_TILE_BYTES = 256 * MIB


def run_in_memory(
    result: Result, kind: HeldImage, request: Request, settings: Settings
) -> list[tuple[Image, Any]]:
    """Each level's image and array, as `kind` plans them. A fault is left in `result`."""
    task = result.task
    # Only the place counts: a file input or a field that outgrows the budget is kept there.
    destination = Destination(kind, None, Path(tempfile.gettempdir(), "the result"))

    def attempt(workspace: Workspace) -> list[tuple[Image, Any]]:
        with open_job(task, request, settings, result.warn, destination) as job:
            result.total_bytes = job.total_bytes
            job.run(job.path, workspace)
            return list(zip(job.images, job.output.in_memory, strict=True))

    with timed(result), ThreadPoolExecutor(settings.threads, "codec") as pool:
        if task.error:
            raise ResampleError(task.error)
        backend = open_backend(settings.device.replace("auto", "cpu"), settings.threads)
        budget = Budget(settings.memory, settings.threads, _TILE_BYTES if task.held else 0)
        workspace = Workspace(backend, budget, pool, advance=result.advance)
        return within_device_memory(attempt, workspace)
    return []
