"""HTTP/1.1 at little cost. A general client would take the CPU that a server on the same machine needs."""

import asyncio
import ssl

import httptools
import httpx


class Target:
    """A server, and the bytes of requests to it."""

    def __init__(self, url: httpx.URL, authorization: str | None = None) -> None:
        self.host = url.raw_host.decode()
        self.port = url.port or (443 if url.scheme == "https" else 80)
        self.tls: ssl.SSLContext | None = httpx.create_ssl_context() if url.scheme == "https" else None
        self._root = url.raw_path.rstrip(b"/")
        headers = {"Host": url.netloc.decode(), "Content-Type": "application/json"}
        headers |= {"Authorization": authorization} if authorization else {}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()

    def request(self, path: str, body: bytes = b"") -> bytes:
        """A POST of `body`, or a GET if there is none."""
        line = b"%b %b%b HTTP/1.1\r\n" % (b"POST" if body else b"GET", self._root, path.encode())
        return b"%b%bContent-Length: %d\r\n\r\n%b" % (line, self._headers, len(body), body)


class _Reply:
    """Receives the parser's callbacks for one reply."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.on_body = self.parts.append
        self.complete = self.keep_alive = False
        self.parser = httptools.HttpResponseParser(self)

    def on_message_complete(self) -> None:
        self.complete, self.keep_alive = True, self.parser.should_keep_alive()


class Connection:
    """A kept-alive connection with one request at a time. It opens again when it has been closed."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def exchange(self, request: bytes) -> tuple[int, bytes]:
        """The reply's status and body. Raises `OSError` if there is none, and never sends twice."""
        if self._streams is None or self._streams[0].at_eof():
            self.close()
            target = self._target
            self._streams = await asyncio.open_connection(target.host, target.port, ssl=target.tls)
        reader, writer = self._streams
        reply = _Reply()
        try:
            writer.write(request)
            while not reply.complete:
                if not (data := await reader.read(2**18)):
                    raise ConnectionResetError("the server closed the connection")
                reply.parser.feed_data(data)
            return reply.parser.get_status_code(), b"".join(reply.parts)
        except httptools.HttpParserError as error:
            raise ConnectionError("the reply is not HTTP") from error
        finally:
            del reply.parser  # They refer to each other, which would leave work for the collector.
            if not reply.keep_alive:
                self.close()

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None
