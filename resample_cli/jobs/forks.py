"""Copies of this process, which share what it has imported and so start in milliseconds.

multiprocessing would take longer to import than a fork takes to resample a small file.
"""

import os
import pickle
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import BinaryIO, Generic, NamedTuple, NoReturn, TypeVar

from resample_cli.jobs.signals import ENDING_SIGNALS

Answer = TypeVar("Answer")


class _Fork(NamedTuple):
    """A child process, and the parent's ends of its two pipes."""

    pid: int
    questions: BinaryIO
    answers: BinaryIO


class Orphaned(threading.Event):
    """In a fork, it is set once the process that made this object has ended, as by SIGKILL."""

    def __init__(self) -> None:
        super().__init__()
        self._parent = os.getpid()

    def is_set(self) -> bool:
        return os.getppid() != self._parent


class Forks(Generic[Answer]):
    """Child processes that call `work` on the numbers that they are sent, and end with this one."""

    def __init__(self, count: int, work: Callable[[int], Answer]) -> None:
        self._forks: list[_Fork] = []
        self._idle: SimpleQueue[_Fork] = SimpleQueue()
        # Forks keep these blocked: a terminal signals the whole group, but the parent cleans up.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
        try:
            # At the system's limit on processes, those that have started do the work.
            with suppress(OSError):
                for _ in range(count):
                    self._start(work)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def __len__(self) -> int:
        return len(self._forks)

    def ask(self, number: int) -> Answer | None:
        """None if no fork is idle, or if it died before it answered."""
        try:
            fork = self._idle.get_nowait()
        except Empty:
            return None
        try:
            pickle.dump(number, fork.questions)
            answer: Answer = pickle.load(fork.answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            _close(fork)
            # Its pipes may close before its draft's lock is freed, so wait until it has ended.
            with suppress(ChildProcessError):
                os.waitid(os.P_PID, fork.pid, os.WEXITED | os.WNOWAIT)
            return None
        self._idle.put(fork)
        return answer

    def kill(self) -> None:
        for fork in self._forks:
            with suppress(ProcessLookupError):
                os.kill(fork.pid, signal.SIGKILL)
        while self._forks:
            # If SIGCHLD is ignored, which a parent can pass on, the system reaps the forks itself.
            with suppress(ChildProcessError):
                os.waitpid(self._forks.pop().pid, 0)
        with suppress(Empty):
            while True:
                _close(self._idle.get_nowait())

    def _start(self, work: Callable[[int], Answer]) -> None:
        (asked, questions), (answers, answering) = _pipe(), _pipe()
        with asked, answering:
            fork = _Fork(os.fork(), questions, answers)
            self._forks.append(fork)
            if fork.pid == 0:
                self._serve(work, asked, answering)
        self._idle.put(fork)

    def _serve(self, work: Callable[[int], Answer], asked: BinaryIO, answers: BinaryIO) -> NoReturn:
        try:
            # A pipe ends with the parent only if no fork holds a copy of the parent's end.
            for fork in self._forks:
                _close(fork)
            while True:
                pickle.dump(work(pickle.load(asked)), answers)
        finally:
            os._exit(0)


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb", 0)


def _close(fork: _Fork) -> None:
    fork.questions.close()
    fork.answers.close()
