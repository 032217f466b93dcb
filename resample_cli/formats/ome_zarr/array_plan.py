"""One array of an output: its metadata, and where its files lie."""

from resample_cli.core import boxes
from resample_cli.core.records import record
from resample_cli.formats.image import Image
from resample_cli.formats.ome_zarr import chunking, codecs, shards
from resample_cli.formats.ome_zarr.axis_layout import AxisLayout
from resample_cli.formats.ome_zarr.documents import Json


@record
class ArrayPlan:
    """One array of a store. Zarr 2 has no shards, but its chunks are written in the same groups."""

    layout: AxisLayout
    dimension_names: tuple[str, ...]
    compressor: Json | None
    chunk: chunking.Zyx
    zarr_format: int

    @property
    def image(self) -> Image:
        return self.layout.image

    @property
    def block(self) -> tuple[int, ...]:
        """A shard along the image's own axes, and cut to its size."""
        image = self.image
        lengths = dict(zip("ZYXS", (*self._shard, image.length("S")), strict=True))
        return tuple(min(lengths.get(axis, 1), image.length(axis)) for axis in image.axes)

    @property
    def stored_shard(self) -> tuple[int, ...]:
        return self._stored(self._shard)

    @property
    def stored_chunk(self) -> tuple[int, ...]:
        return self._stored(self.chunk)

    @property
    def chunks_per_shard(self) -> tuple[int, ...]:
        return boxes.block_counts(self.stored_shard, self.stored_chunk)

    @property
    def has_shards(self) -> bool:
        return self.zarr_format == 3

    @property
    def file_shape(self) -> tuple[int, ...]:
        return self.stored_shard if self.has_shards else self.stored_chunk

    def file_key(self, place: tuple[int, ...]) -> str:
        return "c/" * self.has_shards + "/".join(map(str, place))

    @property
    def _shard(self) -> chunking.Zyx:
        return chunking.shard_zyx(self.image, self.chunk)

    def _stored(self, zyx: chunking.Zyx) -> tuple[int, ...]:
        lengths = dict(zip("ZYX", zyx, strict=True))
        return tuple(lengths.get(letter, 1) for letter in self.layout.letters)

    def metadata(self) -> Json:
        return {
            "zarr_format": self.zarr_format,
            "shape": self.layout.shape,
            "fill_value": {"b": False, "c": [0, 0]}.get(self.image.dtype.kind, 0),
            **(self._zarr_3_fields() if self.has_shards else self._zarr_2_fields()),
        }

    def _zarr_2_fields(self) -> Json:
        return {
            "chunks": self.stored_chunk,
            "dtype": self.image.dtype.newbyteorder("<").str,
            "order": "C",
            "compressor": self.compressor and codecs.in_zarr_2(self.compressor),
            "filters": None,
            "dimension_separator": "/",
        }

    def _zarr_3_fields(self) -> Json:
        sharding = {
            "chunk_shape": self.stored_chunk,
            "codecs": [shards.LITTLE_ENDIAN, *filter(None, [self.compressor])],
            "index_codecs": shards.INDEX_CODECS,
            "index_location": "end",
        }
        return {
            "node_type": "array",
            "data_type": self.image.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.stored_shard}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "dimension_names": self.dimension_names,
            "attributes": {},
        }
