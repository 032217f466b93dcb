"""`--device auto`: take the GPU only if the whole run would end sooner on it."""

import math
from collections.abc import Sequence

from resample_cli.backends import choice
from resample_cli.jobs.job import Job, open_job
from resample_cli.jobs.result import Result
from resample_cli.jobs.run_task import is_due
from resample_cli.jobs.tasks import Task
from resample_cli.requests.base import Request
from resample_cli.requests.settings import Settings

# Rates of one core, and the cost of starting CuPy. docs/performance.md says how they are set.
_MULTIPLY_ADDS_PER_SECOND = 8e9
_INFLATED_BYTES_PER_SECOND = 0.5e9
_DEFLATED_BYTES_PER_SECOND = 0.4e9
_FILE_BYTES_PER_SECOND = 2.4e9
_SECOND_THREAD_GAIN = 0.25
_GPU_START_SECONDS = 0.6
_PYTHON_SECONDS_PER_FILE = 0.005
# A GPU run cannot fork, so the Python of all its files shares one core.
_GPU_SECONDS_PER_FILE = 0.012

_SAMPLED_TASKS = 4


def choose_device(tasks: Sequence[Task], request: Request, settings: Settings) -> str:
    """It stays auto only where a GPU would gain, if there is one."""
    if settings.device != "auto":
        return settings.device
    gains = choice.has_cupy() and _seconds_saved(tasks, request, settings) > _GPU_START_SECONDS
    return "auto" if gains else "cpu"


def _seconds_saved(tasks: Sequence[Task], request: Request, settings: Settings) -> float:
    """Judged from the headers of a few tasks, spread over the batch."""
    sample = tasks[:: math.ceil(len(tasks) / _SAMPLED_TASKS) or 1]
    saved = 0.0
    for task in sample:
        result = Result(task)
        with result.catching():
            if is_due(result, settings):
                with open_job(task, request, settings, result.warn) as job:
                    saved += _job_seconds_saved(job, settings.threads, len(tasks))
    return saved * len(tasks) / max(len(sample), 1)


def _job_seconds_saved(job: Job, threads: int, tasks: int) -> float:
    """Stages overlap, so the GPU helps only where the cores, not a file, are the limit."""
    source, written = job.source, job.total_bytes
    kernels = sum(
        plan.work * math.prod(image.shape) / _MULTIPLY_ADDS_PER_SECOND
        for plan, image in zip(job.plans, job.images, strict=True)
    )
    inflating = source.nbytes / _INFLATED_BYTES_PER_SECOND if source.is_compressed else 0
    deflating = written / _DEFLATED_BYTES_PER_SECOND if job.output.file_bytes is None else 0
    reading = inflating if job.reader.is_sequential else source.nbytes / _FILE_BYTES_PER_SECOND
    serial = max(reading, (job.output.file_bytes or 0) / _FILE_BYTES_PER_SECOND)
    serial /= min(tasks, threads)
    others = inflating + deflating + (source.nbytes + written) / _FILE_BYTES_PER_SECOND
    others += _PYTHON_SECONDS_PER_FILE
    cores = _in_whole_cores(threads)
    on_gpu = max(serial, others / cores, _GPU_SECONDS_PER_FILE)
    return max(serial, (others + kernels) / cores) - on_gpu


def _in_whole_cores(threads: int) -> float:
    """Most hosts run two threads on each core, and a virtual machine may not say so."""
    usable = choice.usable_cores()
    alone = min(threads, math.ceil(usable / 2))
    return alone + (min(threads, usable) - alone) * _SECOND_THREAD_GAIN
