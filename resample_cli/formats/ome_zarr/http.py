"""Stores on a web server.

fsspec lends its session and its event loop. Its own requests would not do, since some of them
take any failure for an absent file.
"""

import string
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
import fsspec.asyn
import yarl

from resample_cli.core.errors import ResampleError
from resample_cli.formats.ome_zarr.store_files import ABSENT_STAMP, WHOLE, AccessDenied, StoreFiles
from resample_cli.formats.table import split_query

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PAUSE_SECONDS = (0.25, 0.5, 1, 2, 4)
_SILENT_SECONDS = 30
# No new try begins later than this after the first.
_PATIENCE_SECONDS = 60


class _Reply(NamedTuple):
    """All of a server's answer."""

    status: int
    headers: Mapping[str, str]
    body: bytes


class HttpFiles(StoreFiles):
    """A request that fails for a passing cause is tried again, a few times."""

    def __init__(self, url: str) -> None:
        base, query = split_query(url)
        self._base = yarl.URL(base.rstrip("/"))
        # A signature in the query must reach the server letter for letter.
        self._query = query and "?" + quote(query, safe=string.punctuation)
        self._system = fsspec.filesystem(self._base.scheme, get_client=_new_session)

    def read(self, key: str, span: slice = WHOLE) -> bytes | None:
        reply = self._ask("GET", key, span)
        if reply.status == HTTPStatus.NOT_FOUND:
            return None
        if reply.status == HTTPStatus.PARTIAL_CONTENT:
            return reply.body
        if reply.status == HTTPStatus.OK:
            # A server may answer for a part of a file with all of it, as Python's own does.
            return reply.body[span]
        if reply.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return b""
        if reply.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise AccessDenied(
                f"the server denies access to its file {key} (HTTP {reply.status}); check the URL "
                "and its signature. A bucket also answers so for an absent file, unless it may "
                "be listed."
            )
        raise _unreachable(key, f"HTTP {reply.status}")

    def stamp(self, key: str) -> str | None:
        reply = self._ask("HEAD", key, WHOLE)
        if reply.status == HTTPStatus.NOT_FOUND:
            return ABSENT_STAMP
        mark = reply.headers.get("ETag") or reply.headers.get("Last-Modified")
        if reply.status != HTTPStatus.OK or not mark:
            return None
        return f"{reply.headers.get('Content-Length')} {mark}"

    def _ask(self, method: str, key: str, span: slice) -> _Reply:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        pauses = iter(_PAUSE_SECONDS)
        while True:
            asked_pause = ""
            try:
                reply: _Reply = fsspec.asyn.sync(self._system.loop, self._once, method, key, span)
            except (aiohttp.ClientError, TimeoutError) as error:
                reason = _reason(error)
            else:
                if reply.status not in _PASSING_STATUSES:
                    return reply
                reason, asked_pause = f"HTTP {reply.status}", reply.headers.get("Retry-After", "")
            if (pause := next(pauses, None)) is not None and asked_pause.isdecimal():
                pause = max(pause, int(asked_pause))
            if pause is None or time.monotonic() + pause > deadline:
                raise _unreachable(key, reason)
            time.sleep(pause)

    async def _once(self, method: str, key: str, span: slice) -> _Reply:
        url = yarl.URL(f"{self._base / key}{self._query}", encoded=True)
        timeout = aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
        # The user may have set more in fsspec's configuration, such as a token.
        options = {"timeout": timeout, **self._system.kwargs}
        if span != WHOLE:
            bounds = span.start if span.stop is None else f"{span.start}-{span.stop - 1}"
            part = {"Range": f"bytes={bounds}", "Accept-Encoding": "identity"}
            options["headers"] = options.get("headers", {}) | part
        session = await self._system.set_session()
        async with session.request(method, url, **options) as response:
            return _Reply(response.status, response.headers, await response.read())


async def _new_session(**configured: Any) -> aiohttp.ClientSession:
    # With trust_env, aiohttp heeds http_proxy, https_proxy and no_proxy.
    ours: dict[str, Any] = {"trust_env": True, "requote_redirect_url": False}
    return aiohttp.ClientSession(**ours | configured)


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "the server does not answer"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the reply is cut short"
    return " ".join(str(error).split()) or type(error).__name__


def _unreachable(key: str, reason: str) -> ResampleError:
    return ResampleError(
        f"its file {key} cannot be fetched ({reason}); check the URL, or try again later."
    )
