"""Run a gateway or a worker until it is signalled to stop."""

import os
import re
import socket
from typing import NoReturn

from wince_api.auth.roles import Role
from wince_api.common.errors import ApiError
from wince_api.lifespan import open_services
from wince_api.monitoring.logs import configure_logging
from wince_api.server import serve_api, serve_probes
from wince_api.services import Services
from wince_api.settings import Settings
from wince_cli.terminal import print_link

FIRST_FARM_NAME = "My farm"


def run_gateway(settings: Settings, runs_inference: bool) -> NoReturn:
    def print_addresses(addresses: list[str]) -> None:
        if not services.api_keys.list_keys(None):
            _print_first_start_guide(services, addresses[0])
        location = "PostgreSQL" if settings.database_dsn else settings.data_dir.absolute()
        print(f"Wince is listening on {' and '.join(addresses)}, with its records in {location}", flush=True)

    if not runs_inference:
        _require_shared_queue(settings, "--no-work")
    configure_logging()
    with open_services(settings, serves_api=True, runs_inference=runs_inference) as services:
        serve_api(services, print_addresses)
    _exit_without_joining()


def run_worker(settings: Settings) -> NoReturn:
    _require_shared_queue(settings, "`wince work`")
    configure_logging()
    with open_services(settings, serves_api=False, runs_inference=True) as services:
        serve_probes(services, lambda addresses: print(f"Wince is working, with probes on {addresses[0]}", flush=True))
    _exit_without_joining()


def _print_first_start_guide(services: Services, address: str) -> None:
    if services.settings.database_dsn:  # In a deployment stdout is logged, so no key may be printed.
        print("There are no keys yet. Make one with `wince keys create --farm NAME --role admin`.")
        return
    key = services.api_keys.create_person_with_key([FIRST_FARM_NAME], Role.ADMIN)
    print(f'Made the farm "{FIRST_FARM_NAME}" and its admin key. Keep the key: it cannot be shown again.')
    print(f"\n  {key}\n\nTry:\n")
    print(f"  curl -H 'Authorization: Bearer {key}' -F file=@photo.jpg '{address}/v1/assessments?wait=60'\n")
    print("Or sign in to the web app. The link works once:")
    origin = re.sub(r"//(0\.0\.0\.0|\[::\])", f"//{socket.gethostname()}", address)
    print_link(services.sign_ins.create_sign_in_link(services.api_keys.authenticate_key(key), origin).url)


def _require_shared_queue(settings: Settings, feature: str) -> None:
    if not settings.database_dsn:
        raise ApiError("not_configured", f"{feature} needs a queue that replicas can share. Set WINCE_DATABASE_URL.")


def _exit_without_joining() -> NoReturn:
    """A normal exit would join the threads of jobs that outlasted the drain, which another replica now runs."""
    os._exit(0)
