import os
import subprocess
import sys
from pathlib import Path

from support.media import create_test_image, write_clip

SCHEMATHESIS_CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
HOOKS_SOURCE = """
import schemathesis
schemathesis.serializer.alias("application/offset+octet-stream", "application/octet-stream")
"""
# Real ids get the requests past the 404s. No record of this farm raises an alert, so its webhooks are never called.
CONFIG_TEMPLATE = """
hooks = "hooks.py"
headers.Authorization = "Bearer {farm.admin}"
parameters = {{ "path.farm" = "{farm.name}", "path.person" = "{person}", "header.tus-resumable" = "1.0.0" }}

[[operations]]
include-operation-id = "add_review"
headers.Authorization = "Bearer {farm.vet}"
parameters.id = "{record[id]}"

[[operations]]
include-path-regex = "^/v1/assessments/"
exclude-method = "DELETE"
parameters.id = "{record[id]}"

[[operations]]
include-path-regex = "^/v1/animals/"
exclude-method = "DELETE"
parameters.id = "{record[animal_id]}"

[[operations]]
include-path-regex = "^/v1/uploads/"
exclude-method = "DELETE"
parameters.id = "{upload}"

[[operations]]
include-operation-id = "revoke_key"
parameters.id = "unknown-key-id"
"""


def test_responses_conform_to_the_openapi_document(server, farm, tmp_path):
    record = server.upload(write_clip(tmp_path / "a.mp4", [create_test_image()]), farm.admin, animal="7").json()
    upload = server.request("POST", "/v1/uploads", farm.admin, {"Tus-Resumable": "1.0.0", "Upload-Length": "999"})
    record_ids = {
        "upload": upload.headers["location"].split("/")[-1],
        "person": server.get("/v1/me", farm.farmer).json()["id"],
    }
    (tmp_path / "schemathesis.toml").write_text(CONFIG_TEMPLATE.format(farm=farm, record=record, **record_ids))
    (tmp_path / "hooks.py").write_text(HOOKS_SOURCE)
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.address}/openapi.json"),
        *("--checks", ",".join(SCHEMATHESIS_CHECKS), "--phases", "examples,coverage,fuzzing"),
        *("--max-examples", "20", "--seed", "1", "--suppress-health-check", "all"),
    ]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=os.environ | {"no_proxy": "*"})
    assert process.returncode == 0, process.stdout[-6000:]
    assert server.get("/v1/farms", farm.admin).status_code == 200


def test_every_operation_has_typed_errors(server):
    for path, operations in server.request_anonymously("/openapi.json").json()["paths"].items():
        for operation in operations.values():
            errors = {
                status: response["content"]
                for status, response in operation["responses"].items()
                if status >= "4" and status != "416"
            }
            assert set(errors) == {"4XX", "5XX"}, path
            assert all(list(content) == ["application/problem+json"] for content in errors.values()), path
