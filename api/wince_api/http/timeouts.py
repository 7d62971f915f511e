"""Connection timeouts that uvicorn lacks."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

from wince_api.http.problems import build_problem_response


def create_timeout_protocol(idle_timeout_s: float) -> type[H11Protocol]:
    """Return a uvicorn protocol that closes a connection after waiting `idle_timeout_s` for the client.

    The timeout applies to the request headers, a request body still unread after the response, and a blocked write.
    """

    class TimeoutH11Protocol(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._read_timer = self.loop.call_later(idle_timeout_s, self._close_idle_connection)
            self._write_timer: asyncio.TimerHandle | None = None

        def pause_writing(self) -> None:
            super().pause_writing()
            self._write_timer = self.loop.call_later(idle_timeout_s, self.transport.abort)

        def resume_writing(self) -> None:
            super().resume_writing()
            if self._write_timer:
                self._write_timer.cancel()

        def on_response_complete(self) -> None:
            super().on_response_complete()
            self._read_timer.cancel()
            self._read_timer = self.loop.call_later(idle_timeout_s, self._close_idle_connection)

        def connection_lost(self, exc: Exception | None) -> None:
            self._read_timer.cancel()
            super().connection_lost(exc)

        def _close_idle_connection(self) -> None:
            if self.cycle is None:
                message = f"The request headers did not arrive within {idle_timeout_s:g} s. Send the request again."
                response = build_problem_response("too_slow", message)
                headers = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
                self.transport.write(b"HTTP/1.1 408 Request Timeout\r\n" + headers + b"\r\n" + response.body)
            if self.cycle is None or self.cycle.response_complete:
                self.transport.close()

    return TimeoutH11Protocol
