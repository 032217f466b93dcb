"""One array of an output: its metadata, and where its shards lie."""

from resample_cli.core.records import record
from resample_cli.formats.image import Image
from resample_cli.formats.ome_zarr import chunking, shards
from resample_cli.formats.ome_zarr.codecs import Json
from resample_cli.formats.ome_zarr.layout import AxisLayout


@record
class ArrayPlan:
    """One array of a store."""

    layout: AxisLayout
    dimension_names: tuple[str, ...]
    compressor: Json | None

    @property
    def image(self) -> Image:
        return self.layout.image

    @property
    def stored_shard(self) -> tuple[int, ...]:
        return self._stored(chunking.shard_zyx(self.image))

    @property
    def stored_chunk(self) -> tuple[int, ...]:
        return self._stored(chunking.chunk_zyx(self.image))

    def _stored(self, zyx: tuple[int, int, int]) -> tuple[int, ...]:
        lengths = dict(zip("ZYX", zyx, strict=True))
        return tuple(lengths.get(letter, 1) for letter in self.layout.letters)

    def metadata(self) -> Json:
        sharding = {
            "chunk_shape": self.stored_chunk,
            "codecs": [shards.LITTLE_ENDIAN, *filter(None, [self.compressor])],
            "index_codecs": shards.INDEX_CODECS,
            "index_location": "end",
        }
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.layout.shape,
            "data_type": self.image.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.stored_shard}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": {"b": False, "c": [0, 0]}.get(self.image.dtype.kind, 0),
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "dimension_names": self.dimension_names,
            "attributes": {},
        }


def shard_key(place: tuple[int, ...]) -> str:
    return "/".join(["c", *map(str, place)])
