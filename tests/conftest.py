import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image

from support.faults import FaultInjector
from support.media import create_test_image, write_jittered_clip
from support.paths import PUBLIC_DATA
from support.snapshots import read_snapshot, write_snapshot

# Unambiguous cases, for testing the pipeline. The model itself is measured on the test split.
NEGATIVE_PHOTO = "cattle/head-masks/0161.jpg"
OTHER_NEGATIVE_PHOTO = "cattle/head-masks/0168.jpg"
POSITIVE_PHOTO = "cattle/web-mixed/0095.jpg"
ALLOWED_SKIP_REASONS = "needs a GPU|the kernel forbids"
# These files are scheduled first, so that no xdist worker is left running one alone at the end.
SLOW_TEST_FILES = {
    "test_install.py",
    "test_web.py",
    "test_case_pages.py",
    "test_pain_classifier.py",
    "test_recipes.py",
    "test_kills.py",
    "test_failover.py",
    "test_torchserve.py",
    "test_worker_faults.py",
    "test_openapi.py",
    "test_upgrade.py",
}

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Two tests run at once, and torch's idle threads spin.
# The tests start hundreds of processes, and without cached bytecode each would compile the project again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_addoption(parser):
    parser.addoption("--services", action="store_true", help="Run the API on PostgreSQL, SeaweedFS and TorchServe.")
    parser.addoption("--full", action="store_true", help="Run tests/faults at full size, which takes 40 minutes.")
    parser.addoption("--update-snapshots", action="store_true", help="Rewrite the snapshots in tests/contracts.")


def pytest_ignore_collect(collection_path, config):
    """No test in `library` or `training` uses the services, and collecting them imports torch."""
    ignored_directories = {"library", "training"} if config.getoption("--services") else {"production"}
    return collection_path.name in ignored_directories or None


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.path.name not in SLOW_TEST_FILES)
    if config.getoption("--services"):
        items[:] = [
            item for item in items if "services" in item.fixturenames and not item.get_closest_marker("embedded")
        ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    if (
        report.skipped
        and os.environ.get("WINCE_TEST_NO_SKIPS")
        and not re.search(ALLOWED_SKIP_REASONS, str(report.longrepr))
    ):
        report.outcome, report.longrepr = (
            "failed",
            f"WINCE_TEST_NO_SKIPS is set, but the test was skipped: {report.longrepr}",
        )
    return report


@pytest.fixture(scope="session")
def choose_size(request):
    """A function that returns its second argument under `--full`, and its first otherwise."""
    return lambda quick, full: full if request.config.getoption("--full") else quick


@pytest.fixture(scope="session")
def load_snapshot(request):
    """A function that reads snapshot `name`. Under `--update-snapshots` it first writes `actual`, unless None."""

    def load(name, actual):
        if actual is not None and request.config.getoption("--update-snapshots"):
            write_snapshot(name, actual)
        return read_snapshot(name)

    return load


@pytest.fixture(scope="session")
def public_data() -> Path:
    if not PUBLIC_DATA.is_dir():
        pytest.skip("needs the real photos and clips in ../shared/data")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="needs the `train` extra, which `make lint` installs")


@pytest.fixture(scope="session")
def assessor():
    from wince import Assessor

    return Assessor()


@pytest.fixture(scope="session")
def negative_photo(public_data):
    return public_data / NEGATIVE_PHOTO


@pytest.fixture(scope="session")
def other_negative_photo(public_data):
    return public_data / OTHER_NEGATIVE_PHOTO


@pytest.fixture(scope="session")
def positive_photo(public_data):
    return public_data / POSITIVE_PHOTO


@pytest.fixture(scope="session")
def negative_clip(negative_photo, tmp_path_factory):
    return write_jittered_clip(tmp_path_factory.mktemp("clips") / "negative.mp4", [(negative_photo, 3)])


@pytest.fixture
def photo(tmp_path):
    """A JPEG that shows no animal."""
    Image.fromarray(create_test_image()).save(tmp_path / "card.jpg")
    return tmp_path / "card.jpg"


@pytest.fixture(scope="session")
def fault_injector(tmp_path_factory):
    return FaultInjector(tmp_path_factory.mktemp("faults"))


@pytest.fixture
def faults(fault_injector):
    """The fault injector, with no events recorded."""
    fault_injector.reset_state()
    return fault_injector


@pytest.fixture(scope="session")
def services(request, fault_injector):
    """The external services under `--services`, else None."""
    if not request.config.getoption("--services"):
        yield None
        return
    from support.services import ExternalServices

    with ExitStack() as stack:
        yield ExternalServices(stack, **fault_injector.variables)


@pytest.fixture(scope="session")
def create_installation(services):
    """A factory for the environment variables of an empty installation. The embedded defaults need none."""
    return lambda: services.create_storage_settings() | services.get_handler_settings() if services else {}


@pytest.fixture(scope="session")
def server(tmp_path_factory, create_installation):
    """A server shared by all tests, which isolate their records by creating their own farm."""
    from support.server import Server

    with Server(tmp_path_factory.mktemp("data"), **create_installation()) as server:
        yield server


@pytest.fixture
def farm(server):
    return server.create_farm()
