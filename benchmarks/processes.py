"""Time whole processes, and print tables of them."""

import compileall
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import resample_cli

MIB = 1 << 20
Command = Sequence[object]

# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    peak_mib: float


@cache
def compile_bytecode() -> None:
    """As pip did for the peers. A checkout has none under PYTHONDONTWRITEBYTECODE."""
    compileall.compile_dir(Path(resample_cli.__file__).parent, quiet=1)


def resample(*arguments: object) -> Command:
    compile_bytecode()
    return ["resample", *arguments]


def peer(name: str, *arguments: object) -> Command:
    return [sys.executable, Path(__file__).with_name("peers.py"), name, *arguments]


def measure(command: Command, output: Path | None = None) -> Cost:
    """One run, with no old output to remove and no earlier writes still pending."""
    if output is not None:
        remove(output)
    os.sync()
    words = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    run = subprocess.run(words, capture_output=True, text=True)
    if run.returncode:
        raise SystemExit(f"{' '.join(words[4:])} failed:\n{run.stderr}")
    seconds, peak_kib = run.stdout.split()
    return Cost(float(seconds), int(peak_kib) / 1024)


def typical(costs: Sequence[Cost]) -> Cost:
    return Cost(statistics.median(cost.seconds for cost in costs), max(c.peak_mib for c in costs))


def repeated(command: Command, output: Path | None, runs: int) -> Cost:
    return typical([measure(command, output) for _ in range(runs)])


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def size_mib(path: Path) -> float:
    return sum(part.stat().st_size for part in (path, *path.rglob("*")) if part.is_file()) / MIB


def header(*names: str) -> None:
    print()
    row(names)
    row(["---"] * len(names))


def row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
