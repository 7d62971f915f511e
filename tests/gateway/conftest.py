"""Factories for the records of the `farm` fixture."""

from datetime import timedelta

import pytest

from wince_api.database.tables import get_current_time


@pytest.fixture
def create_assessment(server, farm, photo):
    """A function that uploads a photo, overwrites its verdict and score, and returns the assessment's id."""

    def create_assessment(tag, days_ago, verdict="no_pain_signs", score=0.1, **fields):
        captured_at = (get_current_time() - timedelta(days=days_ago)).isoformat()
        assessment_id = server.upload(photo, farm.farmer, animal=tag, captured_at=captured_at, **fields).json()["id"]
        server.overwrite_verdict(assessment_id, verdict, score=score)
        return assessment_id

    return create_assessment


@pytest.fixture
def add_review(server, farm):
    """A function that posts the vet's review, by default as a blinded examination."""

    def add_review(assessment_id, verdict, **fields):
        body = {"verdict": verdict, "examined": True, "saw_verdict_first": False} | fields
        return server.request("POST", f"/v1/assessments/{assessment_id}/reviews", farm.vet, json=body)

    return add_review


@pytest.fixture
def import_herd_list(server, farm):
    def import_herd_list(content, **params):
        return server.request("POST", f"/v1/farms/{farm.name}/herd-list", farm.farmer, content=content, params=params)

    return import_herd_list
