"""The database schema. Every change to a table or column requires a new migration."""

from wince_api.database.tables.access import ApiKey, Farm, Membership, Person, SignInCode
from wince_api.database.tables.base import Base, generate_id, get_current_time
from wince_api.database.tables.clinical import Alert, Case, Rating, Review
from wince_api.database.tables.inbox import InboxItem, PushSubscription
from wince_api.database.tables.notifications import Delivery, Webhook
from wince_api.database.tables.records import EXPIRABLE_SQL, UNFINISHED_SQL, Animal, Assessment, Rescore
from wince_api.database.tables.system import Installation, Promotion, Replica
from wince_api.database.tables.uploads import PendingWrite, Upload, UploadPart

__all__ = [
    "EXPIRABLE_SQL",
    "UNFINISHED_SQL",
    "Alert",
    "Animal",
    "ApiKey",
    "Assessment",
    "Base",
    "Case",
    "Delivery",
    "Farm",
    "InboxItem",
    "Installation",
    "Membership",
    "PendingWrite",
    "Person",
    "Promotion",
    "PushSubscription",
    "Rating",
    "Replica",
    "Rescore",
    "Review",
    "SignInCode",
    "Upload",
    "UploadPart",
    "Webhook",
    "generate_id",
    "get_current_time",
]
