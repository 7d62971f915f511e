"""Builds the FastAPI applications."""

from functools import partial
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI

from wince_api.animals import endpoints as animals
from wince_api.assessments import endpoints as assessments
from wince_api.auth import endpoints as auth
from wince_api.auth.dependencies import authenticate_request
from wince_api.auth.middleware import AuthenticationMiddleware
from wince_api.cases import endpoints as cases
from wince_api.evidence import endpoints as evidence
from wince_api.exports import endpoints as exports
from wince_api.farms import endpoints as farms
from wince_api.herd_lists import endpoints as herd_lists
from wince_api.http.body_limit import BodyLimitMiddleware
from wince_api.http.concurrency import ConcurrencyLimitMiddleware
from wince_api.http.problems import PROBLEM_RESPONSES, install_error_handlers
from wince_api.http.trailing_slash import TrailingSlashMiddleware
from wince_api.monitoring import endpoints as monitoring
from wince_api.notifications import endpoints as notifications
from wince_api.notifications.inbox import endpoints as inbox
from wince_api.quotas import endpoints as quotas
from wince_api.quotas.dependencies import check_record_space
from wince_api.ratings import endpoints as ratings
from wince_api.reports import endpoints as reports
from wince_api.rescores import endpoints as rescores
from wince_api.reviews import endpoints as reviews
from wince_api.services import Services
from wince_api.uploads import endpoints as uploads
from wince_api.web import endpoints as web

AUTHENTICATED_ROUTERS = (
    assessments.router,
    evidence.router,
    uploads.router,
    reviews.router,
    rescores.router,
    ratings.router,
    animals.router,
    cases.router,
    reports.router,
    herd_lists.router,
    notifications.router,
    inbox.router,
    exports.router,
    auth.router,
    farms.router,
    quotas.router,
)


def create_app(services: Services) -> FastAPI:
    """Build the REST API and the web app. A route's `name`, by default its function's, is its OpenAPI operationId."""
    # FastAPI's docs pages load scripts from another host, so only /openapi.json is served.
    app = FastAPI(
        title="Wince",
        version=version("wince"),
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    _register_services(app, services)
    settings = services.settings
    app.add_middleware(
        BodyLimitMiddleware, max_upload_bytes=settings.max_upload_bytes, idle_timeout_s=settings.idle_seconds
    )
    app.add_middleware(
        AuthenticationMiddleware,
        authenticate=partial(
            authenticate_request,
            api_keys=services.api_keys,
            link_signer=services.link_signer,
            rate_limiter=services.rate_limiter,
        ),
    )
    app.add_middleware(ConcurrencyLimitMiddleware, max_requests=settings.max_requests)
    app.add_middleware(TrailingSlashMiddleware)

    dependencies = [Depends(authenticate_request), Depends(check_record_space)]
    v1_router = APIRouter(prefix="/v1", dependencies=dependencies, responses=PROBLEM_RESPONSES)
    for router in AUTHENTICATED_ROUTERS:
        v1_router.include_router(router)
    app.include_router(v1_router)
    for router in (auth.public_router, uploads.public_router):
        app.include_router(router, prefix="/v1", responses=PROBLEM_RESPONSES)
    app.include_router(web.router, responses=PROBLEM_RESPONSES)
    app.include_router(monitoring.router)
    install_error_handlers(app)
    return app


def create_probe_app(services: Services) -> FastAPI:
    """Build the application of `wince work`, which has only the probes."""
    app = FastAPI(openapi_url=None)
    _register_services(app, services)
    app.include_router(monitoring.router)
    return app


def _register_services(app: FastAPI, services: Services) -> None:
    app.state.services_by_type = {type(service): service for service in vars(services).values()}
