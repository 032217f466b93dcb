"""`--device auto`: take the GPU only if the whole run would end sooner on it."""

import math
from collections.abc import Sequence

from resample_cli.backends import choice
from resample_cli.codecs.streams import LEAST_INFLATING_THREADS
from resample_cli.formats.table import names_a_store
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
_USUAL_PACKING = 3
_SECOND_THREAD_GAIN = 0.25
_GPU_START_SECONDS = 0.6
_PYTHON_SECONDS_PER_FILE = 0.005
# A GPU run has few forks, so the Python of its files cannot spread over many cores.
_GPU_SECONDS_PER_FILE = 0.012
# Its larger files share one process, whose threads queue for the GIL beyond this rate.
_GPU_BATCH_BYTES_PER_SECOND = 3e9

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
                    saved += _job_seconds_saved(job, settings, len(tasks))
    return saved * len(tasks) / max(len(sample), 1)


def _job_seconds_saved(job: Job, settings: Settings, tasks: int) -> float:
    """Stages overlap, so the GPU helps only where the cores, not a file, are the limit."""
    source, written, threads = job.source, job.total_bytes, settings.threads
    kernels = sum(
        plan.work * math.prod(image.shape) / _MULTIPLY_ADDS_PER_SECOND
        for plan, image in zip(job.plans, job.images, strict=True)
    )
    cores = _in_whole_cores(threads)
    inflating = source.nbytes / _INFLATED_BYTES_PER_SECOND if source.is_compressed else 0
    is_deflated = job.output.file_bytes is None
    deflating = written / _DEFLATED_BYTES_PER_SECOND if is_deflated else 0
    reading = source.nbytes / _FILE_BYTES_PER_SECOND
    writing = written / (_USUAL_PACKING if is_deflated else 1) / _FILE_BYTES_PER_SECOND
    is_serial = job.reader.is_sequential and threads // tasks < LEAST_INFLATING_THREADS
    serial = max(inflating if is_serial else reading, writing) / min(tasks, threads)
    others = inflating + reading + writing + _PYTHON_SECONDS_PER_FILE
    left_to_cpu = 0 if is_deflated and _compresses_on_gpu(job, settings) else deflating
    queueing = job.moved_bytes / _GPU_BATCH_BYTES_PER_SECOND if tasks > 1 else 0
    on_gpu = max(serial, (others + left_to_cpu) / cores, _GPU_SECONDS_PER_FILE, queueing)
    return max(serial, (others + deflating + kernels) / cores) - on_gpu


def _compresses_on_gpu(job: Job, settings: Settings) -> bool:
    """The CPU is quick at the repeats that `nearest` makes, so nothing is saved on those."""
    repeats = job.plans[0].method == "nearest" and job.total_bytes > job.source.nbytes
    has_codec = settings.compress != "lzw" if settings.compress else not names_a_store(job.path)
    if repeats or not has_codec or not job.may_compress_on_gpu(0):
        return False
    from resample_cli.codecs.gpu import nvcomp

    return nvcomp.library() is not None


def _in_whole_cores(threads: int) -> float:
    """Most hosts run two threads on each core, and a virtual machine may not say so."""
    usable = choice.usable_cores()
    alone = min(threads, math.ceil(usable / 2))
    return alone + (min(threads, usable) - alone) * _SECOND_THREAD_GAIN
