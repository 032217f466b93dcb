"""How the memory that a job may use is shared out."""

from resample_cli.core.records import record

MIB = 1 << 20
# One buffer is filled while the other is emptied.
BUFFERS = 2


class OverBudget(Exception):
    """A job would need more than a firm budget."""


@record
class Budget:
    """The bytes and threads of one job.

    A quarter of the bytes each goes to slabs, to the input of pieces, to the cache of decoded
    input, and to the reader's and the writer's codecs together.
    """

    total: int
    threads: int
    least_tile: int = 0
    jobs: int = 1  # So many share the threads.
    # A firm budget ends a job whose smallest tile would pass it. Any other gives a warning.
    is_firm: bool = False

    @property
    def quarter(self) -> int:
        return self.total // 4

    @property
    def codec(self) -> int:
        return self.quarter // 2

    @property
    def largest_chunk(self) -> int:
        """An input's chunk is decoded whole, beside the tiles."""
        return self.total // 2

    @property
    def preferred_tile(self) -> int:
        """Enough to keep the threads busy. More only delays the overlap, and misses the cache."""
        return max(min(max(2 * self.threads, 8), 32) * MIB, self.least_tile)
