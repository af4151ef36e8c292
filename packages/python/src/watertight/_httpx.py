"""Transports for httpx and httpx2, which differ only in their names.

They keep a stack of idle connections in place of httpcore's pool. That pool looks at every connection
for each request, so calls that wait for one origin would slow down the calls to all others.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import AsyncIterator, Iterator
from functools import cache, partial
from importlib import import_module
from typing import Any

import anyio.to_thread

from ._failure import Failure, failure_in, message_in
from ._options import fields
from ._sidecar import Runtime, Sidecar, SidecarError

ANYIO = Runtime(anyio.sleep, anyio.to_thread.run_sync)

MOST_IDLE = 100
KEEP_ALIVE_SECONDS = 5

ERRORS = {
    Failure.DNS: "ConnectError",
    Failure.CONNECT: "ConnectError",
    Failure.TLS: "ConnectError",
    Failure.CONNECT_TIMEOUT: "ConnectTimeout",
    Failure.READ_TIMEOUT: "ReadTimeout",
    Failure.BROKEN: "RemoteProtocolError",
}
SCHEMES = {b"http": b"http", b"https": b"https", b"ws": b"http", b"wss": b"https"}


def client(name: str, sidecar: Sidecar, options: dict[str, Any]) -> object:
    """A `Client` of the library called `name`."""
    httpx = import_module(name)
    return httpx.Client(transport=_derive(Transport, httpx.BaseTransport)(name, sidecar), **options)


def async_client(name: str, sidecar: Sidecar, options: dict[str, Any]) -> object:
    """An `AsyncClient` of the library called `name`."""
    httpx = import_module(name)
    return httpx.AsyncClient(transport=_derive(AsyncTransport, httpx.AsyncBaseTransport)(name, sidecar), **options)


@cache
def _derive(ours: type, theirs: type) -> Any:
    """Our class with a base from one library, which checks for it."""
    return type(ours.__name__, (ours, theirs), {})


class Hop:
    """What the blocking and the asynchronous transport share."""

    def __init__(self, name: str, sidecar: Sidecar) -> None:
        self.httpx: Any = import_module(name)
        self.core: Any = import_module(name.replace("httpx", "httpcore"))
        self.sidecar = sidecar
        self.origin = self.core.Origin(b"http", b"sidecar", 80)
        self.core_errors = (self.core.TimeoutException, self.core.NetworkError, self.core.ProtocolError)
        self.is_closed = False
        # The most recently used is last.
        self._idle: deque[Any] = deque()
        self._pid = os.getpid()

    def outgoing(self, request: Any) -> Any:
        """httpx's request as httpcore's, with the full URL as its target."""
        url = request.url
        scheme = SCHEMES.get(url.raw_scheme)
        if scheme is None:
            raise self.httpx.UnsupportedProtocol(f"Request URL must start with 'http://' or 'https://': {url.scheme!r}")
        extensions = dict(request.extensions)
        path = extensions.pop("target", url.raw_path)
        hop = self.core.URL(scheme=b"http", host=b"sidecar", port=80, target=b"%s://%s%s" % (scheme, url.netloc, path))
        outgoing = self.core.Request(request.method, hop, content=request.stream, extensions=extensions)
        # httpx's fields are bytes already, which the constructor would check one by one.
        outgoing.headers = request.headers.raw
        for ours in (fields.get(), self.sidecar.headers):
            for name, value in ours.items():
                if name not in request.headers:
                    outgoing.headers.append((name.encode(), value.encode()))
        return outgoing

    def connect(self, backend: Any, request: Any) -> Any:
        """Connects one of httpcore's network backends to the sidecar."""
        timeout, address = request.extensions.get("timeout", {}).get("connect"), self.sidecar.address
        if isinstance(address, str):
            return backend.connect_unix_socket(address, timeout)
        return backend.connect_tcp(*address, timeout)

    def take_idle(self) -> Any:
        """The connection that was used last, or None."""
        if self._pid != os.getpid():
            # The parent of this process still uses them.
            self._idle, self._pid = deque(), os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def keep(self, connection: Any) -> bool:
        """Keeps a connection for another request, or returns False if it must be closed."""
        is_kept = connection.is_idle() and len(self._idle) < MOST_IDLE and not self.is_closed
        if is_kept:
            self._idle.append(connection)
        return bool(is_kept)

    def translate(self, error: Exception) -> Exception:
        """httpx's error for one of httpcore's, which has the same name, or for one of ours."""
        name = "ConnectError" if isinstance(error, SidecarError) else type(error).__name__
        translated: Exception = getattr(self.httpx, name, self.httpx.TransportError)(str(error))
        return translated

    def incoming(self, answer: Any, body: object) -> Any:
        """httpcore's response as httpx's."""
        return self.httpx.Response(answer.status, headers=answer.headers, stream=body, extensions=answer.extensions)


class Transport(Hop):
    """Sends a `Client`'s requests to the sidecar."""

    def handle_request(self, request: Any) -> Any:
        try:
            connection, answer = self._send(self.outgoing(request))
        except (*self.core_errors, SidecarError) as error:
            raise self.translate(error) from error
        response = self.incoming(answer, _derive(Body, self.httpx.SyncByteStream)(self, connection, answer))
        if failure := failure_in(response.status_code, response.headers):
            raise getattr(self.httpx, ERRORS[failure])(message_in(response.headers, response.read()))
        return response

    def close(self) -> None:
        self.is_closed = True
        while connection := self.take_idle():
            connection.close()

    def _send(self, request: Any) -> tuple[Any, Any]:
        while not self.sidecar.is_released() and (connection := self.take_idle()):
            try:
                if not connection.has_expired():
                    return connection, connection.handle_request(request)
            except self.core.ConnectionNotAvailable:
                pass  # It was found closed before anything was written.
            connection.close()
        stream = self.sidecar.dial(partial(self.connect, self.core.SyncBackend(), request), self.core.ConnectError)
        connection = self.core.HTTP11Connection(self.origin, stream, KEEP_ALIVE_SECONDS)
        return connection, connection.handle_request(request)


class Body:
    """A response's body. Closing it before its end closes the connection, which frees the call's slot."""

    def __init__(self, hop: Hop, connection: Any, answer: Any) -> None:
        self._hop, self._connection, self._answer = hop, connection, answer

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._answer.stream
        except self._hop.core_errors as error:
            raise self._hop.translate(error) from error

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            self._answer.close()
            if not self._hop.keep(connection):
                connection.close()


class AsyncTransport(Hop):
    """Sends an `AsyncClient`'s requests to the sidecar."""

    async def handle_async_request(self, request: Any) -> Any:
        try:
            connection, answer = await self._send(self.outgoing(request))
        except (*self.core_errors, SidecarError) as error:
            raise self.translate(error) from error
        response = self.incoming(answer, _derive(AsyncBody, self.httpx.AsyncByteStream)(self, connection, answer))
        if failure := failure_in(response.status_code, response.headers):
            raise getattr(self.httpx, ERRORS[failure])(message_in(response.headers, await response.aread()))
        return response

    async def aclose(self) -> None:
        self.is_closed = True
        while connection := self.take_idle():
            await connection.aclose()

    async def _send(self, request: Any) -> tuple[Any, Any]:
        while not self.sidecar.is_released() and (connection := self.take_idle()):
            try:
                if not connection.has_expired():
                    return await self._send_on(connection, request)
            except self.core.ConnectionNotAvailable:
                pass  # It was found closed before anything was written.
            await connection.aclose()
        connect = partial(self.connect, self.core.AnyIOBackend(), request)
        stream = await self.sidecar.dial_async(connect, self.core.ConnectError, ANYIO)
        return await self._send_on(self.core.AsyncHTTP11Connection(self.origin, stream, KEEP_ALIVE_SECONDS), request)

    async def _send_on(self, connection: Any, request: Any) -> tuple[Any, Any]:
        try:
            return connection, await connection.handle_async_request(request)
        except BaseException:
            # httpcore leaves the connection open if it is cancelled before it has begun.
            await _close_despite_cancellation(connection)
            raise


class AsyncBody:
    """The asynchronous `Body`."""

    def __init__(self, hop: Hop, connection: Any, answer: Any) -> None:
        self._hop, self._connection, self._answer = hop, connection, answer

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._answer.stream:
                yield chunk
        except self._hop.core_errors as error:
            raise self._hop.translate(error) from error

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            try:
                await self._answer.aclose()
            finally:
                if not self._hop.keep(connection):
                    await _close_despite_cancellation(connection)


async def _close_despite_cancellation(connection: Any) -> None:
    with anyio.CancelScope(shield=True):
        await connection.aclose()
