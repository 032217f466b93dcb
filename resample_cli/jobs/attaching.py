"""Outputs that become the labels of an image in a store, which is their host."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import cast

from resample_cli.core.errors import ResampleError
from resample_cli.formats.base import Warn
from resample_cli.formats.stores import HostFormat
from resample_cli.formats.table import extension_of, labelled_store, load_format
from resample_cli.jobs.tasks import Task
from resample_cli.requests.attached_labels import AttachedLabels
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings


def suited_to_host(
    task: Task, request: Request, settings: Settings, warn: Warn
) -> tuple[Request, Settings]:
    """They stay as they are, unless the task's output is attached."""
    if task.output is None or (store := labelled_store(task.output)) is None:
        return request, settings
    if task.sidecars:
        raise ResampleError(f"its sidecars have no place inside {store}; leave --sidecars out.")
    try:
        host = _format_of(task.output).read_host(task.output, warn)
    except ResampleError as error:
        raise ResampleError(f"cannot attach it to {store}: {error}") from None
    if settings.ngff not in (None, host.version):
        raise ResampleError(
            f"labels take the version of {store}, which is {host.version}; leave --ngff out."
        )
    return AttachedLabels(request, host), replace(settings, ngff=host.version)


def attaching(draft: Path, output: Path) -> AbstractContextManager[None]:
    """The context in which any draft is renamed to its output."""
    return _format_of(output).attaching(draft, output) if labelled_store(output) else nullcontext()


def _format_of(output: Path) -> HostFormat:
    return cast(HostFormat, load_format(extension_of(output)))
