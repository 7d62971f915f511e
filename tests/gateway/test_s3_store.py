"""Behaviour of other S3 servers that SeaweedFS cannot show, against a stand-in on loopback."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from wince_api.storage.s3 import S3Store
from wince_api.uploads.parts import read_parts

BUCKET_REGION = "eu-west-2"
PART_COUNT = 64


class StandInHandler(BaseHTTPRequestHandler):
    """Redirects another region as Amazon does, and returns 404 for every DELETE as Google does for a missing key."""

    def handle_request(self):
        if f"/{BUCKET_REGION}/s3/" not in self.headers["Authorization"]:
            return self.respond(301)
        self.server.active_paths.add(self.path)
        self.server.concurrency.append((self.command, len(self.server.active_paths)))
        time.sleep(0.05)
        self.server.active_paths.discard(self.path)
        if self.command == "DELETE":
            return self.respond(404, "<Error><Code>NoSuchKey</Code></Error>")
        if self.command == "HEAD":
            return self.respond(self.server.head_bucket_status)
        if "list-type" in self.path:
            entries = "".join(f"<Contents><Key>a/{index}</Key></Contents>" for index in range(PART_COUNT))
            return self.respond(200, f"<ListBucketResult>{entries}</ListBucketResult>")
        return self.respond(200, self.path[-4:-2])

    do_GET = do_HEAD = do_DELETE = handle_request

    def respond(self, status, body=""):
        self.send_response(status)
        self.send_header("x-amz-bucket-region", BUCKET_REGION)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


class StandInServer(ThreadingHTTPServer):
    request_queue_size, head_bucket_status = 64, 200

    def __init__(self):
        super().__init__(("127.0.0.1", 0), StandInHandler)
        self.active_paths, self.concurrency, self.url = set(), [], f"http://127.0.0.1:{self.server_port}"


@pytest.fixture
def stand_in(monkeypatch):
    variables = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in (variables | {"AWS_DEFAULT_REGION": "us-east-1", "no_proxy": "*"}).items():
        monkeypatch.setenv(name, value)
    with StandInServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("head_bucket_status", [200, 403])
def test_urls_are_signed_for_the_region_of_the_bucket_and_at_most_seven_days(stand_in, head_bucket_status):
    stand_in.head_bucket_status = head_bucket_status
    store = S3Store("wince", "", stand_in.url, "https://public.invalid", 30 * 86_400)
    locations = store.get_client_location("a/media", "image/jpeg"), store.get_handler_location("a/media")
    queries = [parse_qs(urlsplit(location.url).query) for location in locations]
    assert [query["X-Amz-Credential"][0].split("/")[2] for query in queries] == [BUCKET_REGION] * 2
    assert queries[0]["X-Amz-Expires"] == ["604800"]


def test_parts_are_read_and_deleted_concurrently_and_a_missing_key_is_no_error(stand_in):
    store = S3Store("wince", "", stand_in.url, None, 60)
    store.delete_object("a/missing")
    parts = [SimpleNamespace(upload_id="a", start=10 + index, lease_id="l") for index in range(PART_COUNT)]
    assert b"".join(read_parts(store, parts, 10 + PART_COUNT)).decode() == "".join(str(part.start) for part in parts)
    store.delete_prefix("a")
    for method in ("GET", "DELETE"):
        assert max(count for command, count in stand_in.concurrency if command == method) > 1
    assert sum(command == "DELETE" for command, _ in stand_in.concurrency) > PART_COUNT
