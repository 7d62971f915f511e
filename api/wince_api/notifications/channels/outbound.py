"""POSTs to a URL that a user supplied, with protection against server-side request forgery."""

import asyncio
import ipaddress
import socket
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

from wince_api.common.errors import ApiError
from wince_api.database.tables import get_current_time

REQUEST_TIMEOUT_S = 15
MAX_ADDRESSES = 4
MAX_RETRY_AFTER_S = 24 * 3600


class ResponseError(ConnectionError):
    """A response whose `status_code` is not 2xx. `retry_after_s` is 0 without a valid Retry-After header."""

    def __init__(self, status_code: int, retry_after_s: float) -> None:
        super().__init__(f"The receiver responded with status {status_code}.")
        self.status_code, self.retry_after_s = status_code, retry_after_s


def is_public_address(address: str) -> bool:
    """Return whether the IP `address`, or the IPv4 address that it embeds, is a global unicast address."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.is_site_local:
            return False
        ip = ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def reject_private_literal_host(url: str) -> None:
    """Raise `private_target` if the host of `url` is localhost or a private IP address. Makes no DNS query."""
    host = _get_host(url)
    is_localhost = host.rstrip(".").rpartition(".")[2] == "localhost"
    with suppress(socket.gaierror, UnicodeError):
        _resolve_host("127.0.0.1" if is_localhost else host, allow_private=False, flags=socket.AI_NUMERICHOST)


def post_request(url: str, headers: dict[str, str], body: bytes, allow_private: bool) -> None:
    """POST `body` to `url`, following no redirect. Raises `ResponseError` for a status other than 2xx.

    Connects to the IP addresses that were checked, not to the host name, which prevents DNS rebinding.
    """
    *first_addresses, last_address = _resolve_host(_get_host(url), allow_private)
    for address in first_addresses:
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return asyncio.run(_post_to_address(address, url, headers, body))
    return asyncio.run(_post_to_address(last_address, url, headers, body))


def parse_retry_after(header: str) -> float:
    """Convert `header`, a delay or an HTTP date, to at most `MAX_RETRY_AFTER_S` seconds. Returns 0 if invalid."""
    try:
        if header.isdecimal():
            return min(int(header), MAX_RETRY_AFTER_S)
        retry_at = parsedate_to_datetime(header)
        delay = retry_at.replace(tzinfo=retry_at.tzinfo or UTC) - get_current_time()
    except (ValueError, OverflowError):
        return 0
    return min(max(delay.total_seconds(), 0), MAX_RETRY_AFTER_S)


async def _post_to_address(address: str, url: str, headers: dict[str, str], body: bytes) -> None:
    """`asyncio.timeout` bounds the whole exchange, whereas httpx's timeouts restart with each byte received."""
    target_url, timeout = httpx.URL(url), httpx.Timeout(None, connect=REQUEST_TIMEOUT_S / 3)
    async with (
        httpx.AsyncClient(timeout=timeout, follow_redirects=False, trust_env=False) as client,
        asyncio.timeout(REQUEST_TIMEOUT_S),
        client.stream(
            "POST",
            target_url.copy_with(host=address),
            content=body,
            headers=headers | {"Host": target_url.netloc.decode()},
            extensions={"sni_hostname": _get_host(url)},
        ) as response,
    ):
        if not response.is_success:
            raise ResponseError(response.status_code, parse_retry_after(response.headers.get("retry-after", "")))


def _get_host(url: str) -> str:
    return httpx.URL(url).raw_host.decode()


def _resolve_host(host: str, allow_private: bool, flags: int = 0) -> list[str]:
    addresses = [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)]
    if not allow_private and not all(map(is_public_address, addresses)):
        raise ApiError("private_target", f"url: the host {host!r} has a private, loopback or link-local address.")
    return addresses[:MAX_ADDRESSES]
