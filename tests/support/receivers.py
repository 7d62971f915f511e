"""Loopback receivers of webhooks, push messages and email."""

import asyncio
import base64
import email
import email.policy
import json
import os
import re
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

SMTP_USER, SMTP_PASSWORD = "wince", "smtp password"


@contextmanager
def open_http_receiver():
    """Yield a server that records its `requests`. It sends its `responses`, as (status, headers), and then 201s."""

    class RecordingHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            receiver.requests.append(SimpleNamespace(path=self.path, body=body, headers=self.headers))
            status, headers = receiver.responses.pop(0) if receiver.responses else (201, {})
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), RecordingHandler) as receiver:
        receiver.requests, receiver.responses, receiver.url = [], [], f"http://127.0.0.1:{receiver.server_port}"
        threading.Thread(target=receiver.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()


class Mailbox:
    """An SMTP server that requires STARTTLS and a login. It sends its `responses` to DATA, and then accepts."""

    def __init__(self, certificate_authority):
        self.envelopes, self.responses, self.is_hanging = [], [], False
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        certificate_authority.issue_cert("127.0.0.1").configure_cert(context)
        options = {"require_starttls": True, "auth_required": True, "authenticator": self._authenticate}
        self._controller = Controller(self, "127.0.0.1", self.port, tls_context=context, **options)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_DATA(self, server, session, envelope):
        envelope.message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.envelopes.append(envelope)
        while self.is_hanging:
            await asyncio.sleep(0.05)
        return self.responses.pop(0) if self.responses else "250 OK"

    def list_envelopes(self, recipient):
        return [envelope for envelope in self.envelopes if envelope.rcpt_tos == [recipient]]

    def _authenticate(self, server, session, envelope, mechanism, credentials):
        is_valid = (credentials.login.decode(), credentials.password.decode()) == (SMTP_USER, SMTP_PASSWORD)
        return AuthResult(success=is_valid, handled=False)


class PushClient:
    """A browser's side of RFC 8291, implemented independently of the library that encrypts."""

    def __init__(self, endpoint):
        self._private_key, self._auth_secret = ec.generate_private_key(ec.SECP256R1()), os.urandom(16)
        self._public_point = self._private_key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        keys = {"p256dh": _encode_base64url(self._public_point), "auth": _encode_base64url(self._auth_secret)}
        self.subscription = {"endpoint": endpoint, "expirationTime": None, "keys": keys}

    def decrypt_message(self, body):
        salt, sender_point, ciphertext = body[:16], body[21:86], body[86:]
        shared_secret = self._private_key.exchange(ec.ECDH(), _load_public_key(sender_point))
        key_info = b"WebPush: info\0" + self._public_point + sender_point
        key_material = HKDF(SHA256(), 32, self._auth_secret, key_info).derive(shared_secret)
        key = HKDF(SHA256(), 16, salt, b"Content-Encoding: aes128gcm\0").derive(key_material)
        nonce = HKDF(SHA256(), 12, salt, b"Content-Encoding: nonce\0").derive(key_material)
        plaintext = AESGCM(key).decrypt(nonce, ciphertext, None).rstrip(b"\0")
        assert plaintext.endswith(b"\2"), "The message has more than one record."
        return json.loads(plaintext[:-1])


def verify_vapid_header(authorization, public_key):
    """Return the claims of the `authorization` header, which must name and be signed by `public_key` (RFC 8292)."""
    signed_text, claims, signature, key = re.fullmatch(r"vapid t=(.+\.(.+))\.(.+), ?k=(.+)", authorization).groups()
    assert key == public_key
    raw_signature = _decode_base64url(signature)
    der_signature = encode_dss_signature(int.from_bytes(raw_signature[:32]), int.from_bytes(raw_signature[32:]))
    _load_public_key(_decode_base64url(key)).verify(der_signature, signed_text.encode(), ec.ECDSA(SHA256()))
    return json.loads(_decode_base64url(claims))


def _load_public_key(point):
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)


def _encode_base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _decode_base64url(text):
    return base64.urlsafe_b64decode(text + "==")
