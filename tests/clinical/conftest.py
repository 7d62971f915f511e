"""A gateway in the test process, with a real database and store, a scripted model and a clock that can be advanced."""

import csv
import io
import uuid
from datetime import datetime, timedelta
from types import SimpleNamespace
from unittest import mock

import pytest
from fastapi.testclient import TestClient

from wince.bundles.discovery import list_bundles
from wince.schemas.result import Result
from wince_api.app import create_app
from wince_api.common.shutdown import ShutdownDeadline
from wince_api.database import tables
from wince_api.inference.handlers import Handlers
from wince_api.jobs.runner import run_job_workers
from wince_api.registry.service import ActiveModel
from wince_api.services import Services
from wince_api.settings import load_settings
from wince_api.storage.installation import open_storage
from wince_handlers.protocol import AssessResponse

DEFAULT_SCORES = {"pain_signs": 0.9, "no_pain_signs": 0.1, "inconclusive": None}
MODEL_INFO = list_bundles()[0].manifest.model_info


def create_handler(verdict, score=None, version="1", captured_at=None):
    """Return a handler whose model `version` gives every file `verdict`."""

    def assess_media(source, species, bundle_reference):
        empty_fields = {"reasons": [], "bursts": [], "timeline": [], "regions": {}, "face": None, "pain_ratio": None}
        result = Result(
            species=species,
            verdict=verdict,
            score=score or DEFAULT_SCORES[verdict],
            advice="",
            media={"kind": "photo", "width": 1, "height": 1, "duration_s": 0, "frames": 1},
            frames_scored=1,
            other_faces=0,
            model=MODEL_INFO.model_dump() | {"name": species, "version": version},
            **empty_fields,
        )
        images = {"overlay_jpeg": b"overlay", "thumbnail_jpeg": b"thumbnail", "region_jpegs": {}}
        return AssessResponse(result=result, captured_at=captured_at, track_json=b"{}", stage_seconds={}, **images)

    return SimpleNamespace(assess_media=assess_media)


class Clinic:
    """One farm with a farmer and a vet. No job runs until a method runs it."""

    def __init__(self, gateway):
        self.services, self.storage, self._http = gateway.services, gateway.storage, gateway.http
        self.name = f"Farm-{uuid.uuid4().hex[:8]}"
        self.keys = {
            role: self.services.api_keys.create_person_with_key([self.name], role, f"A {role}")
            for role in ("farmer", "vet")
        }

    def request(self, method, path, role="vet", headers=None, **options):
        headers = {"Authorization": f"Bearer {self.keys[role]}"} | (headers or {})
        return self._http.request(method, f"/v1{path}", headers=headers, **options)

    def send(self, method, path, role="vet", **body):
        response = self.request(method, path, role, json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get(self, path, role="vet", **params):
        return self.request("GET", path, role, params=params).raise_for_status().json()

    def list_items(self, path, role="vet", **params):
        return self.get(path, role, **params)["items"]

    def read_csv(self, **params):
        content = self.request("GET", "/exports/assessments.csv", params=params).content
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))

    def upload(self, tag, days_ago=0, **fields):
        """Return the id of a queued assessment. With `days_ago=None`, the client gives no capture time."""
        if days_ago is not None:
            fields["captured_at"] = (tables.get_current_time() - timedelta(days=days_ago)).isoformat()
        data = fields | {"animal": tag or ""}
        return self.request("POST", "/assessments", "farmer", files={"file": b"x"}, data=data).json()["id"]

    def assess(self, assessment_id, verdict, **result_fields):
        self.services.assessment_tasks.run_assessment(assessment_id, create_handler(verdict, **result_fields))
        return assessment_id

    def capture(self, tag, verdict="pain_signs", days_ago=0, score=None, **fields):
        return self.assess(self.upload(tag, days_ago, **fields), verdict, score=score)

    def rescore(self, assessment_id, verdict):
        """Score the assessment with a new model version, which gives `verdict`."""
        species, version = self.get(f"/assessments/{assessment_id}")["species"], uuid.uuid4().hex
        model = ActiveModel(species, version, None)
        with mock.patch.object(self.services.registry, "get_active_model", return_value=model):
            self.send("POST", f"/assessments/{assessment_id}/results")
        with self.storage.session_factory() as session:
            rescore_id = session.query(tables.Rescore.id).filter_by(model_version=version).scalar()
        handler = create_handler(verdict, version=version)
        self.services.rescores.run_rescore(rescore_id, handler, self.services.case_tracker)

    def review(self, assessment_id, verdict=None, examined=False, **fields):
        body = {"verdict": verdict, "examined": examined, "saw_verdict_first": True} | fields
        return self.send("POST", f"/assessments/{assessment_id}/reviews", **body)["id"]

    def examine(self, assessment_id, verdict="pain_signs", **fields):
        return self.review(assessment_id, verdict, examined=True, **fields)

    def list_case_states(self, **params):
        """Return each case's outcome, or its state if it has none. The latest opened is first."""
        return [case["outcome"] or case["state"] for case in self.list_items("/cases", **params)]

    def list_alerted_ids(self):
        return [alert["assessment_id"] for alert in self.list_items("/alerts", open=True)]

    def list_attention_causes(self):
        return [item["causes"] for item in self.list_items("/attention")]


@pytest.fixture(scope="session")
def gateway(services, tmp_path_factory):
    variables = services.create_storage_settings() if services else {}
    overrides = {name.removeprefix("WINCE_").lower(): value for name, value in variables.items()}
    settings = load_settings(data_dir=tmp_path_factory.mktemp("clinical"), **overrides)
    storage = open_storage(settings)
    with run_job_workers(storage.engine, tables.generate_id(), {}, ShutdownDeadline(0), 0):  # Creates the job tables.
        pass
    gateway_services = Services(settings, storage, Handlers(None, None, None, None), list_bundles())
    with TestClient(create_app(gateway_services)) as http:
        yield SimpleNamespace(services=gateway_services, storage=storage, http=http)
    storage.engine.dispose()


@pytest.fixture
def create_clinic(gateway):
    return lambda: Clinic(gateway)


@pytest.fixture
def clinic(create_clinic):
    return create_clinic()


@pytest.fixture
def advance_clock(gateway, monkeypatch):
    """A function that advances the gateway's clock by a `timedelta`'s arguments, and runs the periodic refresh."""
    clock = SimpleNamespace(offset=timedelta(0), now=lambda zone: datetime.now(zone) + clock.offset)
    monkeypatch.setattr(tables.base, "datetime", clock)

    def advance_clock(**duration):
        clock.offset += timedelta(**duration)
        gateway.services.case_tracker.refresh_due_cases()

    return advance_clock
