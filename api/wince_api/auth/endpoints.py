from typing import Annotated

from fastapi import APIRouter

from wince_api.auth.dependencies import ApiKeyServiceDep, CurrentCaller
from wince_api.auth.roles import Permission
from wince_api.auth.schemas import Invitation, Key, NewKey, SignIn, SignInLink, SignInRequest
from wince_api.auth.sign_ins import SignInService
from wince_api.common.pagination import Items
from wince_api.http.dependencies import inject_service

router = APIRouter(tags=["access"])
public_router = APIRouter(tags=["access"])
SignInServiceDep = Annotated[SignInService, inject_service(SignInService)]


@router.get("/keys")
def list_keys(caller: CurrentCaller, service: ApiKeyServiceDep) -> Items[Key]:
    """List the caller's own keys."""
    return Items(items=service.list_keys(caller))


@router.post("/keys", status_code=201)
def create_key(caller: CurrentCaller, service: ApiKeyServiceDep) -> NewKey:
    """Create another key for the caller, for example for a second phone."""
    return service.create_key(caller)


@router.delete("/keys/{id}", status_code=204)
def revoke_key(id: str, caller: CurrentCaller, service: ApiKeyServiceDep) -> None:
    service.revoke_key(caller, id)


@router.post("/sign-in-links", status_code=201)
def create_sign_in_link(body: SignInRequest, caller: CurrentCaller, service: SignInServiceDep) -> SignInLink:
    """Create a link that signs another phone or browser in as the caller."""
    return service.create_sign_in_link(caller, body.origin)


@router.post("/farms/{farm}/invitations", name="invite", status_code=201)
def create_invitation(farm: str, body: Invitation, caller: CurrentCaller, service: SignInServiceDep) -> SignInLink:
    """Create a person on the farm, and a link that signs them in. Requires an admin."""
    farm_name = caller.get_farm(farm, Permission.ADMINISTER).name
    return service.create_invitation([farm_name], body.role, body.name, body.origin, caller)


@public_router.post("/sign-ins", name="sign_in", status_code=201)
def redeem_sign_in_code(body: SignIn, service: SignInServiceDep) -> NewKey:
    """Exchange a sign-in link's code for a key. Requires no authentication."""
    return service.redeem_code(body.code)
