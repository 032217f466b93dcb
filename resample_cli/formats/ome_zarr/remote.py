"""Stores behind a URL."""

from zarr.abc.store import ByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, WrapperStore


def store_at(url: str) -> Store:
    return _ExactRanges(FsspecStore.from_url(url.rstrip("/"), read_only=True))


class _ExactRanges(WrapperStore[FsspecStore]):
    """HTTP lets a server answer for a part of a shard with all of it, as Python's own does."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        data = await super().get(key, prototype, byte_range)
        if data is not None and isinstance(byte_range, SuffixByteRequest):
            return data[-byte_range.suffix :]
        if data is not None and isinstance(byte_range, RangeByteRequest):
            is_whole = len(data) > byte_range.end - byte_range.start
            return data[byte_range.start : byte_range.end] if is_whole else data
        return data
