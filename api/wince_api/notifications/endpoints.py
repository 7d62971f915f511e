from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import HttpUrl

from wince_api.auth.dependencies import CurrentCaller
from wince_api.common.pagination import Items, Page
from wince_api.http.base_url import BaseUrl
from wince_api.http.dependencies import inject_service
from wince_api.notifications import schemas
from wince_api.notifications.channels.push import PushSender
from wince_api.notifications.schemas import Alert, AlertQuery
from wince_api.notifications.service import AlertService
from wince_api.notifications.subscriptions import SubscriptionService
from wince_api.notifications.webhook_service import WebhookService

router = APIRouter(tags=["alerts"])
AlertServiceDep = Annotated[AlertService, inject_service(AlertService)]
SubscriptionServiceDep = Annotated[SubscriptionService, inject_service(SubscriptionService)]
WebhookServiceDep = Annotated[WebhookService, inject_service(WebhookService)]


@router.get("/alerts")
def list_alerts(query: Annotated[AlertQuery, Query()], caller: CurrentCaller, service: AlertServiceDep) -> Page[Alert]:
    return service.list_alerts(caller, query)


@router.post("/alerts/{id}/acknowledge")
def acknowledge_alert(id: str, caller: CurrentCaller, service: AlertServiceDep) -> Alert:
    """Close the alert, so that the animal can raise a new one."""
    return service.acknowledge_alert(caller, id)


@router.get("/farms/{farm}/alert-email")
def get_alert_email(farm: str, caller: CurrentCaller, service: SubscriptionServiceDep) -> schemas.AlertEmailStatus:
    return service.get_alert_email(caller, farm)


@router.put("/farms/{farm}/alert-email", status_code=204)
def set_alert_email(
    farm: str, body: schemas.AlertEmail, base_url: BaseUrl, caller: CurrentCaller, service: SubscriptionServiceDep
) -> None:
    """Set the address at which the caller receives this farm's alerts, concerns, replies and due rechecks."""
    service.set_alert_email(caller, farm, body.email, base_url)


@router.get("/push/key")
def get_push_key(sender: Annotated[PushSender, inject_service(PushSender)]) -> schemas.PushKey:
    return schemas.PushKey(public_key=sender.public_key)


@router.put("/push/subscription", status_code=204)
def set_push_subscription(
    body: schemas.NewPushSubscription, base_url: BaseUrl, caller: CurrentCaller, service: SubscriptionServiceDep
) -> None:
    """Send the caller's inbox items to a browser by Web Push, until this request's key is revoked."""
    service.set_push_subscription(caller, body, base_url)


@router.delete("/push/subscription", status_code=204)
def remove_push_subscription(endpoint: HttpUrl, caller: CurrentCaller, service: SubscriptionServiceDep) -> None:
    service.remove_push_subscription(caller, str(endpoint))


@router.get("/farms/{farm}/webhooks")
def list_webhooks(farm: str, caller: CurrentCaller, service: WebhookServiceDep) -> Items[schemas.Webhook]:
    return Items(items=service.list_webhooks(caller, farm))


@router.post("/farms/{farm}/webhooks", status_code=201)
def add_webhook(
    farm: str, body: schemas.NewWebhook, caller: CurrentCaller, service: WebhookServiceDep
) -> schemas.WebhookWithSecret:
    return service.add_webhook(caller, farm, str(body.url))


@router.post("/farms/{farm}/webhooks/{id}/resume")
def resume_webhook(farm: str, id: str, caller: CurrentCaller, service: WebhookServiceDep) -> schemas.Webhook:
    """End the webhook's suspension, and make the caller its owner."""
    return service.resume_webhook(caller, farm, id)


@router.delete("/farms/{farm}/webhooks/{id}", status_code=204)
def remove_webhook(farm: str, id: str, caller: CurrentCaller, service: WebhookServiceDep) -> None:
    service.remove_webhook(caller, farm, id)
