"""Runs the HTTP and gRPC servers until SIGTERM or SIGINT, and then shuts them down gracefully."""

import asyncio
import gc
import resource
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import uvicorn
from prometheus_client import start_http_server
from starlette.types import ASGIApp

from wince_api.app import create_app, create_probe_app
from wince_api.http.timeouts import create_timeout_protocol
from wince_api.monitoring.logs import RequestLoggingMiddleware
from wince_api.rpc.server import serve_grpc
from wince_api.services import Services

THREAD_POOL_SIZE = 40
OPEN_FILE_LIMIT = 10_240  # Each upload uses two descriptors, so the default of 1,024 allows about 500.
ListeningCallback = Callable[[list[str]], None]


def serve_api(services: Services, on_listening: ListeningCallback) -> None:
    """Serve REST and gRPC. `on_listening` receives their URLs, in that order, once both are listening."""

    async def run_servers() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREAD_POOL_SIZE))
        with _open_http_server(services, RequestLoggingMiddleware(create_app(services))) as http_server:
            async with serve_grpc(services, http_server.host) as (grpc_url, stop_grpc):
                http_server.shutdown_hooks.append(stop_grpc)
                on_listening([http_server.url, grpc_url])
                await http_server.serve([http_server.listener])

    # asyncio.run would join every executor thread, including one that is still running after the shutdown deadline.
    asyncio.new_event_loop().run_until_complete(run_servers())


def serve_probes(services: Services, on_listening: ListeningCallback) -> None:
    """Serve only the probes. `on_listening` receives their base URL."""
    with _open_http_server(services, create_probe_app(services)) as http_server:
        on_listening([http_server.url])
        http_server.run([http_server.listener])


class _HttpServer(uvicorn.Server):
    """Shuts down within the shared deadline, concurrently with its `shutdown_hooks`."""

    def __init__(self, services: Services, app: ASGIApp, listener: socket.socket) -> None:
        settings = services.settings
        config = uvicorn.Config(
            app,
            http=create_timeout_protocol(settings.idle_seconds),
            log_config=None,
            access_log=False,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        config.load()
        super().__init__(config)
        self._shutdown_deadline, self.listener = services.shutdown_deadline, listener
        self.shutdown_hooks: list[Callable[[], Awaitable[None]]] = []
        self.host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"{'https' if settings.tls_cert else 'http'}://{self.host}:{listener.getsockname()[1]}"

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.config.timeout_graceful_shutdown = int(self._shutdown_deadline.start_countdown())
        await asyncio.gather(super().shutdown(sockets), *(hook() for hook in self.shutdown_hooks))


@contextmanager
def _open_http_server(services: Services, app: ASGIApp) -> Iterator[_HttpServer]:
    # uvicorn re-raises the signal after it has stopped. The default handler would then skip the rest of the shutdown.
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: None if services.shutdown_deadline.has_started else sys.exit(0))
    _raise_open_file_limit()
    gc.freeze()  # Otherwise each full collection traverses all imported objects, and stalls requests for 100 ms.
    settings = services.settings
    if settings.metrics_port:
        start_http_server(settings.metrics_port, settings.host, services.metrics.registry)
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    with socket.create_server((settings.host, settings.port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield _HttpServer(services, app, listener)


def _raise_open_file_limit() -> None:
    """Raise the soft `RLIMIT_NOFILE` to `OPEN_FILE_LIMIT`, or to the hard limit if that is lower."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft_limit < OPEN_FILE_LIMIT:
        new_limit = OPEN_FILE_LIMIT if hard_limit < 0 else min(OPEN_FILE_LIMIT, hard_limit)
        resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
