"""The liveness and readiness probes, which require no API key."""

from typing import Annotated

from fastapi import APIRouter, Response

from wince_api.http.dependencies import inject_service
from wince_api.http.problems import PROBLEM_RESPONSES, build_problem_response
from wince_api.monitoring.service import ReadinessService

router = APIRouter(tags=["status"], responses=PROBLEM_RESPONSES)
ReadinessServiceDep = Annotated[ReadinessService, inject_service(ReadinessService)]


@router.get("/healthz", name="alive")
async def check_liveness() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz", name="ready", response_model=dict[str, str])
def check_readiness(service: ReadinessServiceDep) -> dict[str, str] | Response:
    """Check the database, the object store, and either TorchServe or the local workers."""
    if unavailable := service.list_unavailable_dependencies():
        return build_problem_response("unavailable", f"Not ready: {', '.join(unavailable)}.")
    return {"status": "ok"} | dict.fromkeys(service.checks, "ok")
