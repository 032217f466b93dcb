"""The `resample` command: options in, reports out. No arithmetic."""

import gc
import os
import signal
import sys
import warnings
from contextlib import suppress

from resample_cli.cli.imports import hide_unwanted_packages
from resample_cli.core.errors import explain
from resample_cli.jobs.signals import ENDING_SIGNALS

INTERRUPTED = 130


def main() -> None:
    # Most jobs take less time than start-up. We need none of the threads that NumPy's BLAS would
    # start, and imports make many objects but no garbage for the collector to look for.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    hide_unwanted_packages()
    # The warnings of libraries are meant for programmers. One comes from a helper process of a
    # local cluster that was killed, and that takes its filters from the environment.
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    filters = os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    sys.unraisablehook = _repeat_lost_interrupt
    # Python sets a stream to None when the shell has closed it.
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: PTH123, SIM115
    for stream in (sys.stdin, sys.stdout):
        with suppress(AttributeError):
            stream.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
    try:
        from resample_cli.cli.app import invoke

        code = invoke(sys.argv[1:])
    except KeyboardInterrupt:
        code = INTERRUPTED
    except Exception as error:
        code = 1
        # Even a library that fails to load, as under a limit on memory, ends in a sentence.
        with suppress(OSError):
            print("error:", explain(error, ""), file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError):
            stream.flush()
    # Every output is closed or removed by now. A usual exit would wait for a kernel that is still
    # running after an interrupt, and spend longer taking modules apart than a small job takes.
    os._exit(code)


def _interrupt(number: int, frame: object) -> None:
    # A second signal must not cut the clean-up short.
    for each in ENDING_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def _repeat_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops what is raised inside a finaliser, or a hook around a fork."""
    if lost.exc_type is KeyboardInterrupt:
        signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    else:
        sys.__unraisablehook__(lost)
