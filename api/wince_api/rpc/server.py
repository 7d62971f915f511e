"""The gRPC server. Every method of the service descriptor is wrapped here, so none can skip authentication."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from wince.errors import WinceError
from wince.v1 import service_pb2
from wince_api.common.errors import OUTAGE_ERRORS, ApiError, get_client_error
from wince_api.common.statuses import get_error_status
from wince_api.monitoring.logs import REQUEST_ID_HEADER, log_request
from wince_api.rpc.context import RpcContext, get_metadata_value
from wince_api.rpc.methods import METHODS_BY_NAME
from wince_api.services import Services

logger = logging.getLogger(__name__)
SERVICE = service_pb2.DESCRIPTOR.services_by_name["Assessments"]
MAX_DETAILS_LENGTH = 500  # Status details are sent as a header, which has a size limit.
HANDLER_FACTORIES: dict[tuple[bool, bool], Callable[..., Any]] = {  # by (client_streaming, server_streaming)
    (False, False): grpc.unary_unary_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}
SERVER_OPTIONS = [
    ("grpc.so_reuseport", 0),  # Otherwise a second server could bind the same port and receive half of the calls.
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),  # Clients send keepalive pings during long waits.
    ("grpc.keepalive_time_ms", 120_000),  # The default takes two hours to detect a dead client.
]


@asynccontextmanager
async def serve_grpc(services: Services, host: str) -> AsyncIterator[tuple[str, Callable[[], Awaitable[None]]]]:
    """Serve until the block exits. Yields the server's URL and a function that starts its graceful shutdown."""
    settings = services.settings
    server = grpc.aio.server(options=SERVER_OPTIONS, maximum_concurrent_rpcs=settings.max_requests)
    handlers = {method.name: _create_method_handler(services, method) for method in SERVICE.methods}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)])
    health_servicer = health.aio.HealthServicer()
    await health_servicer.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
    reflection.enable_server_reflection([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)

    address = f"{host}:{settings.grpc_port}"
    try:
        if settings.tls_cert and settings.tls_key:
            key_and_certificate = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
            port = server.add_secure_port(address, grpc.ssl_server_credentials([key_and_certificate]))
        else:
            port = server.add_insecure_port(address)
    except RuntimeError as error:
        raise OSError(f"gRPC cannot listen on {address}. If it is in use, choose another with --grpc-port.") from error
    await server.start()

    async def stop_server() -> None:
        await health_servicer.enter_graceful_shutdown()
        await server.stop(services.shutdown_deadline.start_countdown())

    try:
        yield f"{'grpcs' if settings.tls_cert else 'grpc'}://{host}:{port}", stop_server
    finally:
        await stop_server()


def _create_method_handler(services: Services, method: MethodDescriptor) -> Any:
    """Wrap the implementation of `method` with authentication, logging and error conversion."""
    implementation = METHODS_BY_NAME[method.name]

    async def handle_call(request: object, grpc_context: grpc.aio.ServicerContext[Any, Any]) -> object:
        with log_request(f"gRPC {method.name}", get_metadata_value(grpc_context, REQUEST_ID_HEADER)) as log_fields:
            try:
                return await implementation(await RpcContext.authenticate_call(services, grpc_context), request)
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                if not isinstance(error, ApiError | WinceError):
                    if grpc_context.done():  # A write failed because the client disconnected.
                        return None
                    exc_info = None if isinstance(error, OUTAGE_ERRORS) else error
                    logger.error("%s failed: %s", method.name, error, exc_info=exc_info)
                client_error = get_client_error(error)
                log_fields["status"] = code = client_error["code"]
        status = grpc.StatusCode[get_error_status(code).grpc]
        return await grpc_context.abort(status, client_error["message"][:MAX_DETAILS_LENGTH], (("wince-code", code),))

    return HANDLER_FACTORIES[method.client_streaming, method.server_streaming](
        handle_call,
        GetMessageClass(method.input_type).FromString,
        GetMessageClass(method.output_type).SerializeToString,
    )
