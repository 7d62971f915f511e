from typing import Annotated

from fastapi import APIRouter

from wince_api.http.dependencies import inject_service
from wince_api.quotas.dependencies import QuotaServiceDep
from wince_api.quotas.schemas import PublishedLimits
from wince_api.registry.service import ModelRegistry

router = APIRouter(tags=["status"])
ModelRegistryDep = Annotated[ModelRegistry, inject_service(ModelRegistry)]


@router.get("/limits")
def get_limits(service: QuotaServiceDep, registry: ModelRegistryDep) -> PublishedLimits:
    return service.get_published_limits(registry.list_species())
