"""Values in the deployment files that must follow the code."""

import re
import tomllib

import yaml

from support.paths import REPOSITORY_ROOT


def read_manifests(name):
    return list(yaml.safe_load_all((REPOSITORY_ROOT / "infra/kubernetes" / name).read_text()))


def read_gpu_image_variables():
    stage = (REPOSITORY_ROOT / "Dockerfile").read_text().split("AS torchserve\n")[1].split("\nFROM ")[0]
    return dict(re.findall(r'(\w+)="?([^"\s]+)', " ".join(re.findall(r"^ENV (.*)", stage, re.MULTILINE))))


def test_image_tags_equal_package_version():
    version = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert [image["newTag"] for image in read_manifests("kustomization.yaml")[0]["images"]] == [version, version]


def test_workers_may_reach_postgresql_and_pooler():
    (policy,) = (policy["spec"] for policy in read_manifests("network-policy.yaml") if "egress" in policy["spec"])
    assert {5432, 6432} <= {entry["port"] for rule in policy["egress"] for entry in rule["ports"]}


def test_gpu_image_finds_driver_and_video_decoder():
    variables = read_gpu_image_variables()
    assert set(variables["NVIDIA_DRIVER_CAPABILITIES"].split(",")) == {"compute", "utility", "video"}
    assert "/usr/local/nvidia/bin" in variables["PATH"].split(":")
    assert "/usr/local/nvidia/lib64" in variables["LD_LIBRARY_PATH"].split(":")


def test_gpu_image_requires_what_torch_was_built_for(torch):
    """After a failure here, update the driver and GPU in docs/operations/deployment.md too."""
    variables = read_gpu_image_variables()
    architecture = min(map(int, re.findall(r"sm_(\d+)", torch._C._cuda_getArchFlags())))
    assert variables["NVIDIA_REQUIRE_CUDA"] == f"cuda>={torch.version.cuda}"
    assert variables["NVIDIA_REQUIRE_ARCH"] == f"arch>={architecture / 10}"
