"""The context that each RPC method receives."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Any, Self

import grpc
from google.protobuf.message import Message

from wince_api.auth.caller import Caller
from wince_api.services import Services


@dataclass(frozen=True)
class RpcContext:
    services: Services
    caller: Caller
    grpc_context: grpc.aio.ServicerContext[Any, Any]
    _write_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    async def authenticate_call(cls, services: Services, grpc_context: grpc.aio.ServicerContext[Any, Any]) -> Self:
        """Authenticate the bearer key in the call's metadata, and apply the rate limit."""
        scheme, _, key = get_metadata_value(grpc_context, "authorization").partition(" ")
        secret = key.strip() if scheme.lower() == "bearer" else None
        caller = await asyncio.to_thread(services.api_keys.authenticate_key, secret)
        services.rate_limiter.consume_token(caller.person_id)
        return cls(services, caller, grpc_context)

    async def refresh_caller(self) -> Self:
        """Return a copy with the caller reloaded, because a key or a membership can be revoked during a stream."""
        caller = await asyncio.to_thread(self.services.api_keys.authenticate_key_id, self.caller.key_id)
        return replace(self, caller=caller)

    async def write_message(self, message: Message) -> None:
        """Write `message` to the response stream. Concurrent tasks may call this."""
        async with self._write_lock:
            await self.grpc_context.write(message)


def get_metadata_value(grpc_context: grpc.aio.ServicerContext[Any, Any], name: str) -> str:
    """Return the request metadata entry `name`, or an empty string."""
    return str(dict(grpc_context.invocation_metadata() or ()).get(name, ""))
