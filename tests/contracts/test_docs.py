"""Run the guides' `sh` and `python` blocks in order, and check the docs' example result and links."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import require_program
from support.paths import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("phone-app.md", ['"verdict": "pain_signs"', "Wince-Assessment: /v1/assessments/", "image/jpeg"]),
        ("vet-queries.md", ['"created": 2', '"concern"', '"confirms": true', '"baseline": null', "Sole ulcer"]),
        ("batch-client.md", ["1 sent, 0 already", "0042 pain_signs", '"verdict": "pain_signs"']),
    ],
)
def test_guide_examples_run(server, farm, positive_photo, tmp_path, page, expected):
    for name in ("curl", "jq", "grpcurl"):
        require_program(name)
    shutil.copy(positive_photo, tmp_path / "cow.jpg")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (DOCS_DIRECTORY / "guides" / page).read_text(), re.DOTALL)
    script = "".join(code if language == "sh" else f"python - <<'END'\n{code}END\n" for language, code in blocks)
    variables = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "WINCE_URL": server.address,
        "WINCE_SERVER": server.grpc_address,
        "WINCE_KEY": farm.farmer,
        "VET_KEY": server.create_key(f"Practice of {farm.name}", role="vet"),
        "FARM": farm.name,
    }
    process = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout[-1000:] + process.stderr
    assert [text for text in expected if text.lower() not in process.stdout.lower()] == []


def test_quickstart_shows_every_field_of_a_result(assessor, negative_photo):
    example = re.search(r"```json\n(.*?)```", (DOCS_DIRECTORY / "quickstart.md").read_text(), re.DOTALL)[1]
    result = assessor.assess(negative_photo).result.model_dump(mode="json")
    assert collect_field_paths(json.loads(example)) == collect_field_paths(result) | {"/file"}


def collect_field_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in collect_field_paths(item, prefix)}
    if isinstance(value, dict):
        children = {f"{prefix}/{key}": child for key, child in value.items()}
        return set(children).union(*(collect_field_paths(child, path) for path, child in children.items()))
    return set()


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_between_pages_resolve():
    pages = [*REPOSITORY_ROOT.glob("*.md"), *DOCS_DIRECTORY.rglob("*.md"), *REPOSITORY_ROOT.glob("model_store/*/*.md")]
    links = [
        (page, page.parent / target if target else page, anchor)
        for page in pages
        for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text())
    ]
    assert links
    assert [
        f"{page.relative_to(REPOSITORY_ROOT)}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ] == []
