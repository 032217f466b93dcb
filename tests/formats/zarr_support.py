"""Small stores that the zarr library writes, and a web server on loopback that may misbehave."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from formats.nifti_support import ramp

from resample_cli.formats import ome_zarr
from resample_cli.formats.base import ReadOptions

zarr = pytest.importorskip("zarr")
numcodecs = pytest.importorskip("numcodecs")

TYPES = {"t": "time", "c": "channel"}
VOLUME = ramp(5, 9, 11, dtype="uint16")


def save(path, data=VOLUME, names="zyx", zarr_format=3, ome=(), entry=(), **array_options):
    axes = [{"name": name, "type": TYPES.get(name, "space")} for name in names]
    scale = {"type": "scale", "scale": [1] * data.ndim}
    datasets = [{"path": "s0", "coordinateTransformations": [scale]}]
    ome = {"multiscales": [{"axes": axes, "datasets": datasets, **dict(entry)}], **dict(ome)}
    attributes = {"ome": {"version": "0.5", **ome}} if zarr_format == 3 else ome
    group = zarr.create_group(path, zarr_format=zarr_format, attributes=attributes)
    array_options = {"dtype": data.dtype, "chunks": (2, 4, 4)[-data.ndim :]} | array_options
    group.create_array("s0", shape=data.shape, **array_options)[...] = data
    return path


def open_reader(path, warn=pytest.fail, **options):
    return ome_zarr.open_reader(str(path), ReadOptions(**options), warn)


@contextmanager
def edited(path):
    """A JSON document, which is saved as it is left."""
    document = json.loads(path.read_text())
    yield document
    path.write_text(json.dumps(document))


def chunk_files(store):
    files = (path for path in (store / "s0").rglob("*") if path.is_file())
    return sorted(path for path in files if path.name[0].isdigit())


def numcodec(name, **settings):
    return {"name": f"numcodecs.{name}", "configuration": settings}


BLOSC = zarr.codecs.BloscCodec()
SHARDING = zarr.codecs.ShardingCodec(
    chunk_shape=(1, 2, 4), codecs=[zarr.codecs.BytesCodec(), BLOSC]
)
V2_BLOSC = {"zarr_format": 2, "compressors": numcodecs.Blosc()}
CODINGS = {
    "zstd": {},
    "raw": {"compressors": None},
    "gzip": {"compressors": zarr.codecs.GzipCodec()},
    "big-endian": {"serializer": zarr.codecs.BytesCodec(endian="big")},
    "transposed": {"filters": [zarr.codecs.TransposeCodec(order=(2, 0, 1))], "compressors": BLOSC},
    "checksummed": {"compressors": [zarr.codecs.ZstdCodec(), zarr.codecs.Crc32cCodec()]},
    "delta": {"filters": [numcodec("delta", dtype="u2")], "compressors": numcodec("blosc")},
    "lzma": {"compressors": numcodec("lzma")},
    "shards": {"shards": (4, 8, 8), "compressors": BLOSC},
    "index first": {
        "shards": {"shape": (4, 8, 8), "index_location": "start"},
        "compressors": BLOSC,
    },
    "nested shards": {"shards": (4, 8, 8), "serializer": SHARDING, "compressors": None},
    "zipped shards": {"serializer": SHARDING, "compressors": zarr.codecs.GzipCodec()},
    "v2 blosc": V2_BLOSC | {"dtype": ">u2"},
    "v2 zlib": {"zarr_format": 2, "compressors": numcodecs.Zlib()},
    "v2 lz4": {"zarr_format": 2, "compressors": numcodecs.LZ4()},
    "v2 bz2": {"zarr_format": 2, "compressors": numcodecs.BZ2()},
    "v2 nested": {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "v2 fortran": V2_BLOSC | {"order": "F"},
    "v2 delta": V2_BLOSC | {"filters": [numcodecs.Delta("u2")]},
    "v2 blosc as a filter": {"zarr_format": 2, "filters": [numcodecs.Blosc()], "compressors": None},
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        server.requests.append((self.command, self.path))
        file = server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        fault = server.fault(self.path)
        if isinstance(fault, int):
            return self._reply(fault, b"", server.fault_headers)
        if not file.is_file():
            return self._reply(server.absent_status, b"", {})
        if fault in ("hang up", "mute"):
            self.close_connection = True
            return server.stopped.wait(60 if fault == "mute" else 0)
        data, status = file.read_bytes(), 200
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'} if server.has_etags else {}
        if server.heeds_ranges and (asked := self.headers["Range"]):
            first, last = asked.removeprefix("bytes=").split("-")
            data, status = data[int(first) : int(last) + 1] if first else data[-int(last) :], 206
        return self._reply(status if data or status == 200 else 416, data, headers, fault == "cut")

    do_HEAD = do_GET

    def _reply(self, status, data, headers, is_cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data[: len(data) // 2] if is_cut else data)
        self.close_connection = is_cut

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Serves a folder. As a proxy, it answers from that folder too, and forwards nothing."""

    request_queue_size = 64
    heeds_ranges = has_etags = True
    absent_status = 404

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.fault_headers, self.stopped = [], {}, threading.Event()

    def fault(self, path):
        """A status, "cut", "hang up" or "mute" in place of the right answer."""


@contextmanager
def serving(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.stopped.set()
            server.shutdown()
