"""Looking at the tiles of a stream as they go by, to warn about them at the end."""

from typing import Any, Self

from numpy.typing import NDArray

from resample_cli.formats.base import Warn


class Watch:
    """Looks at the tiles of a stream, and by itself notices nothing.

    Arrays end in an axis of samples. Input and output are seen on two different threads.
    """

    def see_input(self, tile: NDArray[Any]) -> None:
        pass

    def see_output(self, tile: NDArray[Any]) -> None:
        pass

    def merge(self, other: Self) -> None:
        """Take in what was seen of another part of the same image."""

    def report(self, warn: Warn) -> None:
        pass


class Watches(Watch):
    """Several watches as one."""

    def __init__(self, *watches: Watch) -> None:
        self._watches = watches

    def see_input(self, tile: NDArray[Any]) -> None:
        for watch in self._watches:
            watch.see_input(tile)

    def see_output(self, tile: NDArray[Any]) -> None:
        for watch in self._watches:
            watch.see_output(tile)

    def merge(self, other: Self) -> None:
        for own, theirs in zip(self._watches, other._watches, strict=True):
            own.merge(theirs)

    def report(self, warn: Warn) -> None:
        for watch in self._watches:
            watch.report(warn)
