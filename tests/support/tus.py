"""Requests of the tus resumable upload protocol, sent with the server's admin key."""

import base64
import socket
from urllib.parse import urlsplit

from support.polling import wait_until

TUS_HEADERS = {"Tus-Resumable": "1.0.0"}
PATCH_HEADERS = TUS_HEADERS | {"Content-Type": "application/offset+octet-stream"}


def create_upload(server, length, headers=None, **fields):
    """Create an upload of `length` bytes, with `fields` as its metadata."""
    metadata = ",".join(f"{name} {base64.b64encode(value.encode()).decode()}" for name, value in fields.items())
    upload_headers = {"Upload-Length": str(length), "Upload-Metadata": metadata} | (headers or {})
    return server.request("POST", "/v1/uploads", headers=TUS_HEADERS | upload_headers)


def patch_upload(server, upload_path, offset, content, **headers):
    headers = PATCH_HEADERS | {"Upload-Offset": str(offset)} | headers
    return server.request("PATCH", upload_path, headers=headers, content=content)


def get_upload_offset(server, upload_path):
    return int(server.request("HEAD", upload_path, headers=TUS_HEADERS).headers["upload-offset"])


def open_stalled_patch(server, upload_path, offset, content):
    """Send `content` in a PATCH that declares 5 more bytes, and return its open socket once `content` is stored."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.address).port))
    headers = PATCH_HEADERS | {"Upload-Offset": offset, "Content-Length": len(content) + 5, "Host": "wince"}
    headers["Authorization"] = f"Bearer {server.key}"
    header_lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection.sendall(f"PATCH {upload_path} HTTP/1.1\r\n{header_lines}\r\n".encode() + content)
    wait_until(lambda: get_upload_offset(server, upload_path) == offset + len(content))
    return connection
