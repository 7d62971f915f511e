from typing import Annotated

from fastapi import APIRouter

from wince_api.auth.caller import FarmAccess
from wince_api.auth.dependencies import CurrentCaller
from wince_api.common.pagination import Items
from wince_api.farms.schemas import FarmUpdate, Member, Person, PersonUpdate, RoleGrant, TrainingConsent
from wince_api.farms.service import FarmService
from wince_api.http.dependencies import inject_service

router = APIRouter(tags=["access"])
FarmServiceDep = Annotated[FarmService, inject_service(FarmService)]


@router.get("/me", name="get_me")
async def get_current_person(caller: CurrentCaller) -> Person:
    return Person(id=caller.person_id, name=caller.name)


@router.patch("/me", name="rename_me")
def rename_current_person(body: PersonUpdate, caller: CurrentCaller, service: FarmServiceDep) -> Person:
    return service.rename_person(caller, body.name)


@router.get("/farms")
async def list_farms(caller: CurrentCaller) -> Items[FarmAccess]:
    """List the farms of which the caller is a member, with their role on each."""
    return Items(items=caller.farms)


@router.patch("/farms/{farm}", status_code=204)
def update_farm(farm: str, body: FarmUpdate, caller: CurrentCaller, service: FarmServiceDep) -> None:
    """Set the zone of the farm's reports and messages, and of file times that have none."""
    service.set_time_zone(caller, farm, body.time_zone)


@router.put("/farms/{farm}/training-consent", status_code=204)
def set_training_consent(farm: str, body: TrainingConsent, caller: CurrentCaller, service: FarmServiceDep) -> None:
    """Set whether `wince dataset export` may copy the farm's reviewed and rated assessments. Default: false."""
    service.set_training_consent(caller, farm, body.shares_for_training)


@router.get("/farms/{farm}/members")
def list_members(farm: str, caller: CurrentCaller, service: FarmServiceDep) -> Items[Member]:
    return Items(items=service.list_members(caller, farm))


@router.put("/farms/{farm}/members/{person}")
def grant_role(farm: str, person: str, body: RoleGrant, caller: CurrentCaller, service: FarmServiceDep) -> Member:
    """A farmer may grant `vet`. An admin may grant any role."""
    return service.grant_role(caller, farm, person, body.role)


@router.delete("/farms/{farm}/members/{person}", status_code=204)
def remove_member(farm: str, person: str, caller: CurrentCaller, service: FarmServiceDep) -> None:
    """Revoke the member's access and signed links, and unsubscribe them from alerts. Their reviews are kept."""
    service.remove_member(caller, farm, person)
