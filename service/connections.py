"""What uvicorn needs to take connections fairly, and to read every HTTP/1.1 request."""

import asyncio
import logging
import socket

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from service.gateway import new_request_id
from service.logs import log
from service.problems import MEDIA_TYPE, InvalidHttpError, problem

_PAUSE_SECONDS = 0.5


class Server(uvicorn.Server):
    """Accepts every waiting connection at each turn of the loop.

    uvloop accepts one, and under load the turns are long. So a probe would wait behind a whole flood.
    """

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets=[])
        self.loop = asyncio.get_running_loop()
        self._opening: set[asyncio.Task[None]] = set()
        for listener in sockets or ():
            listener.setblocking(False)
            listener.listen(self.config.backlog)
            self._watch(listener)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for listener in sockets or ():
            self.loop.remove_reader(listener)
            listener.close()
        await asyncio.gather(*self._opening)
        await super().shutdown()

    def _watch(self, listener: socket.socket) -> None:
        if not self.should_exit:
            self.loop.add_reader(listener, self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        for _ in range(self.config.backlog):
            try:
                connection, _ = listener.accept()
            except (BlockingIOError, ConnectionError):
                return
            except OSError as error:  # Out of files or memory. The listener stays ready, and must not spin.
                log(logging.ERROR, f"No connection can be accepted: {error.strerror}")
                self.loop.remove_reader(listener)
                self.loop.call_later(_PAUSE_SECONDS, self._watch, listener)
                return
            self._opening.add(task := self.loop.create_task(self._open(connection)))
            task.add_done_callback(self._opening.discard)

    async def _open(self, connection: socket.socket) -> None:
        try:
            await self.loop.connect_accepted_socket(
                lambda: _Http11(self.config, self.server_state, self.lifespan.state), connection
            )
        except OSError:  # The client has gone already.
            connection.close()


class _Http11(HttpToolsProtocol):
    """Declines every offer of another protocol, such as the HTTP/2 of Java's client and `curl --http2`.

    httptools ends such a request at its headers, and has no setting against that. uvicorn's `http="h11"`
    reads it well, but is far slower. So the request is parsed again, without the offer.
    """

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as offer:
                if self.scope["method"] == "CONNECT":
                    break
                data = self._head_without_offer() + data[offer.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
            except httptools.HttpParserError:
                break
        self._refuse()

    def _should_upgrade(self) -> bool:
        """Claim every upgrade, so that uvicorn leaves a request that offers one to `data_received`."""
        return True

    def _head_without_offer(self) -> bytes:
        line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.scope["http_version"].encode())
        headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join([line, *headers, b"\r\n"])

    def _refuse(self) -> None:
        refusal = problem(InvalidHttpError("This is not a sound HTTP/1.1 request."), new_request_id())
        body = refusal.model_dump_json()
        self.transport.write(
            f"HTTP/1.1 {refusal.status} {refusal.title}\r\ncontent-type: {MEDIA_TYPE}\r\n"
            f"content-length: {len(body)}\r\nx-request-id: {refusal.request_id}\r\n"
            f"connection: close\r\n\r\n{body}".encode()
        )
        self.transport.close()
