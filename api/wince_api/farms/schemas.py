from pydantic import BaseModel, Field, StrictBool

from wince_api.auth.roles import Role
from wince_api.common.fields import RequestModel, ShortText, set_component_name
from wince_api.common.time_zones import TimeZoneName


class Person(BaseModel):
    id: str = Field(description="A vet gives this id to a farmer, who grants access with it.")
    name: str | None


class Member(Person):
    role: Role


@set_component_name("Naming")
class PersonUpdate(RequestModel):
    name: ShortText = Field(examples=["Dr Ada Okafor"])


class FarmUpdate(RequestModel):
    time_zone: TimeZoneName


@set_component_name("Consent")
class TrainingConsent(RequestModel):
    shares_for_training: StrictBool


@set_component_name("Grant")
class RoleGrant(RequestModel):
    role: Role = Field(examples=["vet"])
