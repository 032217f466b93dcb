"""Real schedulers and real worker processes, all on loopback."""

import json
import subprocess
import sys
from contextlib import contextmanager

import distributed
from files import wait_until


@contextmanager
def dask(*arguments, prelude=""):
    """`prelude` is Python that the process runs first."""
    command = [sys.executable, "-c", f"{prelude}\nfrom dask.__main__ import main; main()"]
    command += [*map(str, arguments), "--host", "127.0.0.1"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def scheduler(folder, prelude=""):
    """Its process and its address."""
    file = folder / "scheduler.json"
    with dask("scheduler", "--port", 0, "--scheduler-file", file, prelude=prelude) as process:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), process)
        yield process, json.loads(file.read_text())["address"]


def worker(address, folder, prelude=""):
    options = "--nthreads", 1, "--no-nanny", "--local-directory", folder
    return dask("worker", address, *options, prelude=prelude)


def wait_for_workers(address, count):
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(count, timeout=120)
