"""Farm roles and their permissions. Every role may read, upload and edit the herd list."""

from enum import Enum, StrEnum


class Role(StrEnum):
    FARMER = "farmer"
    VET = "vet"
    ADMIN = "admin"


class Permission(Enum):
    """Each value completes the error message "A farm's ROLE may not ..."."""

    REVIEW = "review or score an animal"
    DELETE = "delete or restore its records"
    CONFIGURE = "change its time zone"
    SHARE = "grant or revoke a vet's access, manage webhooks, or share records for training"
    ADMINISTER = "purge records, invite people, or grant or revoke the farmer and admin roles"


PERMISSIONS_BY_ROLE = {
    Role.VET: {Permission.REVIEW},
    Role.FARMER: {Permission.DELETE, Permission.CONFIGURE, Permission.SHARE},
    Role.ADMIN: {Permission.DELETE, Permission.CONFIGURE, Permission.SHARE, Permission.ADMINISTER},
}


def list_roles_with(permission: Permission) -> list[Role]:
    return [role for role, permissions in PERMISSIONS_BY_ROLE.items() if permission in permissions]
