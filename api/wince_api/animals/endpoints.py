from typing import Annotated

from fastapi import APIRouter, Query

from wince_api.animals.schemas import Animal, AnimalDetails, AnimalQuery, NewAnimal, Trend
from wince_api.animals.service import AnimalService
from wince_api.animals.trends import TrendService
from wince_api.auth.dependencies import CurrentCaller, LinkSignerDep
from wince_api.common.pagination import Page
from wince_api.database import tables
from wince_api.http.dependencies import PurgeFlag, inject_service
from wince_api.retention.deletion import DeletionService

router = APIRouter(tags=["animals"])
AnimalServiceDep = Annotated[AnimalService, inject_service(AnimalService)]
TrendServiceDep = Annotated[TrendService, inject_service(TrendService)]
DeletionServiceDep = Annotated[DeletionService, inject_service(DeletionService)]


@router.get("/animals")
def list_animals(
    query: Annotated[AnimalQuery, Query()], caller: CurrentCaller, service: AnimalServiceDep, signer: LinkSignerDep
) -> Page[Animal]:
    page = service.list_animals(caller, query)
    if query.thumbnails:
        signer.add_thumbnail_urls(caller, [animal.state for animal in page.items])
    return page


@router.post("/animals", status_code=201)
def add_animal(body: NewAnimal, caller: CurrentCaller, service: AnimalServiceDep) -> Animal:
    return service.add_animal(caller, body)


@router.get("/animals/{id}")
def get_animal(id: str, caller: CurrentCaller, service: AnimalServiceDep) -> Animal:
    return service.get_animal(caller, id)


@router.patch("/animals/{id}", name="describe_animal")
def update_animal(id: str, body: AnimalDetails, caller: CurrentCaller, service: AnimalServiceDep) -> Animal:
    return service.update_animal(caller, id, body)


@router.delete("/animals/{id}", status_code=204)
def delete_animal(id: str, caller: CurrentCaller, deletion: DeletionServiceDep, purge: PurgeFlag = False) -> None:
    """Delete the animal and its assessments."""
    deletion.delete_record(caller, tables.Animal, id, purge)


@router.post("/animals/{id}/restore")
def restore_animal(id: str, caller: CurrentCaller, deletion: DeletionServiceDep, service: AnimalServiceDep) -> Animal:
    deletion.restore_record(caller, tables.Animal, id)
    return service.get_animal(caller, id)


@router.get("/animals/{id}/trend")
def get_trend(id: str, caller: CurrentCaller, service: TrendServiceDep) -> Trend:
    return service.get_trend(caller, id)
