"""Stores behind a URL. Every server and proxy is the test's own, on loopback."""

import shutil
import socket
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from formats.nifti_support import doubled, read, resampled, voxels
from formats.zarr_support import (
    CODINGS,
    VOLUME,
    chunk_files,
    edited,
    open_reader,
    save,
    serving,
    zarr,
)
from support import fail

from resample_cli.formats.ome_zarr import http

pytestmark = pytest.mark.filterwarnings("ignore")

LAYOUTS = pytest.mark.parametrize("coding", ["v2 blosc", "shards"])


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with serving(tmp_path) as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between tries, which are noted and not taken."""
    taken = []
    monkeypatch.setattr(http, "time", mock.Mock(sleep=taken.append, monotonic=lambda: 0))
    return taken


def fetched(url):
    return read(open_reader(url))[..., 0]


def failure(url, folder):
    return fail("up3d", url, "--scale", 2, "-o", folder / "b.nii", "--device", "cpu")


@pytest.mark.parametrize("coding", ["v2 fortran", "zstd", "shards", "index first"])
@pytest.mark.parametrize("heeds_ranges", [True, False])
def test_a_sparse_store(tmp_path, server, coding, heeds_ranges):
    data = VOLUME.copy()
    data[:, :8, :8] = 0
    save(tmp_path / "a b.ome.zarr", data, **CODINGS[coding])
    server.heeds_ranges = heeds_ranges
    output, _ = resampled("up3d", f"{server.url}/a%20b.ome.zarr/", "--scale", 2, folder=tmp_path)
    assert np.array_equal(voxels(output), doubled(data.T))


def test_a_whole_shard_takes_two_requests(tmp_path, server):
    save(tmp_path / "a.zarr", shards=(6, 12, 12))
    assert np.array_equal(fetched(f"{server.url}/a.zarr"), VOLUME)
    assert server.requests.count(("GET", "/a.zarr/s0/c/0/0/0")) == 2


@LAYOUTS
@pytest.mark.parametrize("fault", [503, 429, 500, "cut", "hang up"])
@pytest.mark.parametrize("prefix", ["", "simplecache::"])
def test_a_passing_fault_on_every_file(tmp_path, server, pauses, coding, fault, prefix):
    save(tmp_path / "a.zarr", VOLUME[:4, :4], **CODINGS[coding])
    server.fault = lambda path: fault if server.requests.count(("GET", path)) == 1 else None
    assert np.array_equal(fetched(f"{prefix}{server.url}/a.zarr"), VOLUME[:4, :4])


@LAYOUTS
@pytest.mark.parametrize(
    ("fault", "cause", "most_tries"),
    [(503, "HTTP 503", 6), ("cut", "cut short", 6), (403, "denies", 1), (410, "HTTP 410", 1)],
)
def test_a_lasting_fault_is_not_background(
    tmp_path, server, pauses, coding, fault, cause, most_tries
):
    key = str(chunk_files(save(tmp_path / "a.zarr", **CODINGS[coding]))[1].relative_to(tmp_path))
    server.fault = lambda path: fault if path == f"/{key}" else None
    message = failure(f"{server.url}/a.zarr", tmp_path)
    assert cause in message and key.removeprefix("a.zarr/") in message
    assert Counter(server.requests)["GET", f"/{key}"] == most_tries


@pytest.mark.parametrize(("seconds", "taken"), [("7", [7] * 5), ("3600", [])])
def test_retry_after_is_heeded_within_reason(tmp_path, server, pauses, seconds, taken):
    server.fault, server.fault_headers = lambda path: 429, {"Retry-After": seconds}
    assert "HTTP 429" in failure(f"{server.url}/a.zarr", tmp_path)
    assert pauses == taken


def test_a_mute_server_is_given_up(tmp_path, server, pauses, monkeypatch):
    save(tmp_path / "a.zarr")
    monkeypatch.setattr(http, "_SILENT_SECONDS", 0.02)
    server.fault = lambda path: "mute"
    assert "does not answer" in failure(f"{server.url}/a.zarr", tmp_path)


def test_a_closed_port(tmp_path, pauses):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/a.zarr"
        assert "cannot be fetched" in failure(url, tmp_path)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_403_for_absent_metadata(tmp_path, server, zarr_format):
    path, layout = tmp_path / "a.zarr", {"bioformats2raw.layout": 3}
    zarr.create_group(path, zarr_format=zarr_format, attributes=layout)
    save(path / "0", zarr_format=zarr_format)
    server.absent_status = 403
    assert np.array_equal(fetched(f"{server.url}/a.zarr"), VOLUME)
    assert "denies access" in failure(f"{server.url}/b.zarr", tmp_path)


def test_403_for_the_other_name_of_a_nested_chunk(tmp_path, server):
    with edited(save(tmp_path / "a.zarr", **CODINGS["v2 nested"]) / "s0/.zarray") as array:
        del array["dimension_separator"]
    server.absent_status = 403
    assert np.array_equal(fetched(f"{server.url}/a.zarr"), VOLUME)


def test_no_store_there(tmp_path, server):
    assert "no Zarr group" in failure(f"{server.url}/a.zarr", tmp_path)
    for name in ("a.nii", "a.nii?sig=1"):
        assert "download" in failure(f"{server.url}/{name}", tmp_path)


@LAYOUTS
@pytest.mark.parametrize("start", ["{}/a.zarr", "{}/a.zarr/", "simplecache::{}/a.zarr"])
def test_a_query_goes_with_every_request(tmp_path, server, coding, start):
    save(tmp_path / "a.zarr", **CODINGS[coding])
    query = "se=2030-01-01T00%3A00Z&sig=a%2Fb%2B/c%3D.tif"
    server.fault = lambda path: None if path.endswith(f"?{query}") else 400
    url = f"{start.format(server.url)}?{query}"
    assert np.array_equal(
        voxels(resampled("up3d", url, "--scale", 1, folder=tmp_path)[0]), VOLUME.T
    )


def test_the_proxy_of_the_environment(tmp_path, server, monkeypatch):
    save(tmp_path / "a.zarr")
    with serving(tmp_path) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert np.array_equal(fetched(f"{server.url}/a.zarr"), VOLUME)
        assert ("GET", f"{server.url}/a.zarr/s0/c/0/0/0") in proxy.requests and not server.requests
        proxy.requests.clear()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert np.array_equal(fetched(f"{server.url}/a.zarr"), VOLUME) and not proxy.requests


@LAYOUTS
@pytest.mark.parametrize("start", ["zip://a.zarr", "simplecache::zip://a.zarr"])
def test_another_scheme(tmp_path, coding, start):
    data = VOLUME.copy()
    data[:, :8, :8] = 0
    save(tmp_path / "a.zarr", data, **CODINGS[coding])
    archive = shutil.make_archive(str(tmp_path / "all"), "zip", tmp_path, "a.zarr")
    assert np.array_equal(fetched(f"{start}::{archive}"), data)


def test_an_unknown_scheme(tmp_path):
    assert "its URL" in failure("nonesuch://a.zarr", tmp_path)
