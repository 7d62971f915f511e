"""Checks authentication and authorization on every route and RPC. One that these tables omit fails the tests."""

import base64
import re
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest

import wince_api
from support.media import create_test_image, write_clip
from support.receivers import PushClient
from support.server import build_auth_metadata, parse_problem_response
from support.tus import PATCH_HEADERS, TUS_HEADERS
from wince.overlay.stills import encode_jpeg
from wince.scales import list_scales
from wince.v1 import service_pb2 as pb
from wince_api.auth.repository import hash_secret
from wince_api.database import tables

ALL_ROLES, OWNER_ROLES = {"farmer", "vet", "admin"}, {"farmer", "admin"}
UNAUTHENTICATED = (401, "unauthenticated")
FIRST_PATCH_HEADERS = PATCH_HEADERS | {"Upload-Offset": "0"}
FARM_FIELD = {"farm": "{farm}"}
ORIGIN_FIELD = {"origin": "https://wince.invalid"}
REVIEW_BODY = {"verdict": "pain_signs", "examined": True, "saw_verdict_first": False}
RATING_BODY = {"scale": "mouse", "scores": dict.fromkeys(list_scales(Path("none"))["mouse"].unit_names, 1)}

PROBE_ROUTES = ["GET /healthz", "GET /readyz"]
PUBLIC_ROUTES = {*PROBE_ROUTES, "GET /", "GET /app/{name}", "POST /v1/sign-ins", "OPTIONS /v1/uploads"}
# These return only the caller's own data.
PERSONAL_ROUTES = {
    "GET /v1/me": {},
    "PATCH /v1/me": {"json": {"name": "Ada"}},
    "GET /v1/keys": {},
    "POST /v1/keys": {},
    "GET /v1/farms": {},
    "GET /v1/limits": {},
    "GET /v1/inbox/status": {},
    "POST /v1/inbox/read": {"json": {"ids": []}},
    "GET /v1/push/key": {},
    "PUT /v1/push/subscription": {"json": PushClient("https://push.invalid/1").subscription},
    "DELETE /v1/push/subscription": {"params": {"endpoint": "https://push.invalid/1"}},
    "GET /v1/scales": {},
    "POST /v1/sign-in-links": {"json": ORIGIN_FIELD},
}
# The allowed roles, and the options of a valid request. An upload or a key belongs to one person: here the farmer.
FARM_ROUTES = {
    "POST /v1/assessments": (ALL_ROLES, {"data": FARM_FIELD, "files": {"file": b"x"}}),
    "GET /v1/assessments": (ALL_ROLES, {"params": FARM_FIELD}),
    "GET /v1/assessments/{id}": (ALL_ROLES, {}),
    "PATCH /v1/assessments/{id}": (ALL_ROLES, {"json": {"animal": "7"}}),
    "DELETE /v1/assessments/{id}": (OWNER_ROLES, {}),
    "POST /v1/assessments/{id}/restore": (OWNER_ROLES, {}),
    "POST /v1/assessments/{id}/links": (ALL_ROLES, {}),
    "GET /v1/assessments/{id}/media": (ALL_ROLES, {}),
    "GET /v1/assessments/{id}/track": (ALL_ROLES, {}),
    "GET /v1/assessments/{id}/thumbnail.jpg": (ALL_ROLES, {}),
    "GET /v1/assessments/{id}/overlay.jpg": (ALL_ROLES, {}),
    "GET /v1/assessments/{id}/overlay.mp4": (ALL_ROLES, {}),
    "GET /v1/assessments/{id}/regions/{name}.jpg": (ALL_ROLES, {}),
    "POST /v1/assessments/{id}/reviews": ({"vet"}, {"json": REVIEW_BODY}),
    "GET /v1/assessments/{id}/reviews": (ALL_ROLES, {}),
    "GET /v1/assessments/{id}/heat/{name}.jpg": (ALL_ROLES, {}),
    "GET /v1/assessments/{id}/results": (ALL_ROLES, {}),
    "POST /v1/assessments/{id}/results": (ALL_ROLES, {}),
    "GET /v1/assessments/{id}/scores": (ALL_ROLES, {}),
    "POST /v1/assessments/{id}/scores": ({"vet"}, {"json": RATING_BODY}),
    "GET /v1/animals/{id}/scores": (ALL_ROLES, {}),
    "POST /v1/animals/{id}/scores": ({"vet"}, {"json": RATING_BODY}),
    "GET /v1/animals/{id}/reviews": (ALL_ROLES, {}),
    "GET /v1/scoring-queue": (ALL_ROLES, {"params": FARM_FIELD}),
    "POST /v1/farms/{farm}/invitations": ({"admin"}, {"json": ORIGIN_FIELD | {"role": "vet"}}),
    "PUT /v1/farms/{farm}/training-consent": (OWNER_ROLES, {"json": {"shares_for_training": True}}),
    "POST /v1/uploads": (
        ALL_ROLES,
        {"headers": TUS_HEADERS | {"Upload-Length": "9", "Upload-Metadata": "farm {farm64}"}},
    ),
    "HEAD /v1/uploads/{id}": ({"farmer"}, {"headers": TUS_HEADERS}),
    "PATCH /v1/uploads/{id}": ({"farmer"}, {"headers": FIRST_PATCH_HEADERS}),
    "POST /v1/uploads/{id}": ({"farmer"}, {"headers": FIRST_PATCH_HEADERS | {"X-HTTP-Method-Override": "PATCH"}}),
    "DELETE /v1/uploads/{id}": ({"farmer"}, {"headers": TUS_HEADERS}),
    "GET /v1/animals": (ALL_ROLES, {"params": FARM_FIELD}),
    "POST /v1/animals": (ALL_ROLES, {"json": FARM_FIELD | {"tag": "8"}}),
    "POST /v1/farms/{farm}/herd-list": (ALL_ROLES, {"content": "tag\n9\n"}),
    "GET /v1/animals/{id}": (ALL_ROLES, {}),
    "PATCH /v1/animals/{id}": (ALL_ROLES, {"json": {"name": "Bramble"}}),
    "DELETE /v1/animals/{id}": (OWNER_ROLES, {}),
    "POST /v1/animals/{id}/restore": (OWNER_ROLES, {}),
    "GET /v1/animals/{id}/trend": (ALL_ROLES, {}),
    "GET /v1/cases": (ALL_ROLES, {"params": FARM_FIELD}),
    "GET /v1/cases/{id}": (ALL_ROLES, {}),
    "POST /v1/cases/{id}/close": (ALL_ROLES, {"json": {"outcome": "sold"}}),
    "POST /v1/cases/{id}/recheck": ({"vet"}, {"json": {"recheck_at": "2100-01-01"}}),
    "POST /v1/reviews/{id}/retract": ({"vet"}, {}),
    "PATCH /v1/farms/{farm}": (OWNER_ROLES, {"json": {"time_zone": "Europe/Dublin"}}),
    "GET /v1/farms/{farm}/report": (ALL_ROLES, {}),
    "GET /v1/attention": (ALL_ROLES, {"params": FARM_FIELD}),
    "GET /v1/alerts": (ALL_ROLES, {"params": FARM_FIELD}),
    "POST /v1/alerts/{id}/acknowledge": (ALL_ROLES, {}),
    "GET /v1/inbox": (ALL_ROLES, {"params": FARM_FIELD}),
    "GET /v1/farms/{farm}/alert-email": (ALL_ROLES, {}),
    "PUT /v1/farms/{farm}/alert-email": (ALL_ROLES, {"json": {"email": None}}),
    "GET /v1/farms/{farm}/webhooks": (OWNER_ROLES, {}),
    "POST /v1/farms/{farm}/webhooks": (OWNER_ROLES, {"json": {"url": "https://hooks.invalid/"}}),
    "POST /v1/farms/{farm}/webhooks/{id}/resume": (OWNER_ROLES, {}),
    "DELETE /v1/farms/{farm}/webhooks/{id}": (OWNER_ROLES, {}),
    "GET /v1/exports/assessments.csv": (ALL_ROLES, {"params": FARM_FIELD}),
    "GET /v1/exports/attention-events": (ALL_ROLES, {"params": FARM_FIELD}),
    "DELETE /v1/keys/{id}": ({"farmer"}, {}),
    "GET /v1/farms/{farm}/members": (ALL_ROLES, {}),
    "PUT /v1/farms/{farm}/members/{person}": (OWNER_ROLES, {"json": {"role": "vet"}}),
    "DELETE /v1/farms/{farm}/members/{person}": (OWNER_ROLES, {}),
}


@pytest.fixture(scope="module")
def foreign_keys(server):
    """Keys of another farm: a revoked one, and an active one for each role."""
    revoked_key = server.create_key("Elsewhere", role="admin")
    server.request("DELETE", f"/v1/keys/{server.list_items('/v1/keys', revoked_key)[0]['id']}", revoked_key)
    active_keys = [server.create_key("Elsewhere", role=role) for role in ALL_ROLES]
    return SimpleNamespace(revoked=revoked_key, active=active_keys)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clips") / "a.mp4", [create_test_image(64, 64)])


@pytest.fixture
def record_ids(server, farm, clip):
    """The id of one record of each type, keyed by the path segment before `{id}` in its routes."""

    def post_request(path, **options):
        return server.request("POST", path, farm.farmer, **options)

    assessment = server.upload(clip, farm.farmer, headers={"Idempotency-Key": "k"}, animal="7", concern="Lame").json()
    server.store.write_object(f"{assessment['id']}/eyes.jpg", [encode_jpeg(create_test_image(224, 224))])
    with server.sessions.begin() as session:
        farm_id = session.get(tables.Assessment, assessment["id"]).farm_id
        session.add(alert := tables.Alert(farm_id=farm_id, assessment_id=assessment["id"]))
    upload = post_request("/v1/uploads", headers=TUS_HEADERS | {"Upload-Length": "9"})
    webhook = post_request(f"/v1/farms/{farm.name}/webhooks", json={"url": "https://hooks.invalid/"})
    review = server.request("POST", f"/v1/assessments/{assessment['id']}/reviews", farm.vet, json={"notes": "Seen"})
    return {
        "cases": server.list_items("/v1/cases", farm.vet)[0]["id"],
        "reviews": review.json()["id"],
        "assessments": assessment["id"],
        "animals": assessment["animal_id"],
        "alerts": alert.id,
        "uploads": upload.headers["location"].split("/")[-1],
        "webhooks": webhook.json()["id"],
        "keys": post_request("/v1/keys").json()["id"],
        "person": server.get("/v1/me", server.create_key(farm.name, role="vet")).json()["id"],
    }


def get_member_path(server, farm, key):
    return f"/v1/farms/{farm.name}/members/{server.get('/v1/me', key).json()['id']}"


def redeem_code(server, code):
    return server.request_anonymously("/v1/sign-ins", "POST", json={"code": code})


def test_tables_cover_every_route(server):
    paths = server.request_anonymously("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert routes == {*PUBLIC_ROUTES, *PERSONAL_ROUTES, *FARM_ROUTES}


def test_no_route_is_excluded_from_openapi():
    source_paths = Path(wince_api.__file__).parent.rglob("*.py")
    assert not [path for path in source_paths if re.search(r"include_in_schema|\.mount\(|websocket", path.read_text())]


@pytest.mark.parametrize("route", PROBE_ROUTES)
def test_probes_require_no_key(server, route):
    assert server.request_anonymously(route.split()[1]).json()["status"] == "ok"


@pytest.mark.parametrize("route", PERSONAL_ROUTES)
def test_personal_route_requires_a_key_and_leaks_no_other_data(server, farm, foreign_keys, route):
    (method, path), options = route.split(), PERSONAL_ROUTES[route]
    assert parse_problem_response(server.request_anonymously(path, method, **options)) == UNAUTHENTICATED
    assert parse_problem_response(server.request(method, path, foreign_keys.revoked, **options)) == UNAUTHENTICATED
    response = server.request(method, path, foreign_keys.active[0], **options)
    assert response.is_success
    assert farm.name not in response.text
    assert server.list_items("/v1/keys", farm.farmer)[0]["id"] not in response.text


@pytest.mark.parametrize("route", FARM_ROUTES)
def test_farm_route_enforces_membership_and_role(server, farm, record_ids, foreign_keys, route):
    (method, path), (allowed_roles, options) = route.split(), FARM_ROUTES[route]
    record_type = path.partition("/{id}")[0].split("/")[-1]
    path = path.format(id=record_ids.get(record_type), farm=farm.name, person=record_ids["person"], name="eyes")
    placeholders = {"farm": farm.name, "farm64": base64.b64encode(farm.name.encode()).decode()}

    def fill_placeholders(value):
        if isinstance(value, dict):
            return {name: fill_placeholders(child) for name, child in value.items()}
        return value.format(**placeholders) if isinstance(value, str) else value

    def get_status(key):
        return server.request(method, path, key, **options).status_code

    options = fill_placeholders(options)
    denied_status = 404 if allowed_roles == {"farmer"} else 403
    succeeding_roles = [max(allowed_roles)] if method == "DELETE" else allowed_roles
    assert server.request_anonymously(path, method, **options).status_code == get_status(foreign_keys.revoked) == 401
    assert {get_status(key) for key in foreign_keys.active} == {404}
    assert {get_status(getattr(farm, role)) for role in ALL_ROLES - allowed_roles} <= {denied_status}
    assert {get_status(getattr(farm, role)) // 100 for role in succeeding_roles} == {2}


def test_unfiltered_lists_contain_only_the_callers_farms(server, farm, record_ids, foreign_keys):
    server.overwrite_verdict(record_ids["assessments"], "pain_signs")
    for route, (_, options) in FARM_ROUTES.items():
        if "params" in options:
            path = route.split()[1]
            member_body, foreign_body = (server.get(path, key).text for key in (farm.vet, foreign_keys.active[0]))
            assert record_ids["assessments"] in member_body or record_ids["animals"] in member_body, route
            assert not [record_id for record_id in record_ids.values() if record_id in foreign_body], route


def test_every_rpc_enforces_membership(server, farm, record_ids, foreign_keys):
    """Every role may call every RPC, so only authentication and membership are checked."""
    parts = [pb.FilePart(header=pb.FileHeader(size=1, farm=farm.name)), pb.FilePart(chunk=b"x")]
    live_frames = [pb.LiveFrame(image=encode_jpeg(create_test_image()))]
    calls = {  # Each returns whether the response contains data of `farm`.
        "Assess": lambda rpc: rpc(iter(parts)).farm == farm.name,
        "AssessMany": lambda rpc: next(rpc(iter(parts))).assessment.farm == farm.name,
        "Get": lambda rpc: rpc(pb.GetRequest(id=record_ids["assessments"])).farm == farm.name,
        "List": lambda rpc: bool(rpc(pb.ListRequest(farm=farm.name)).items),
        "FindSent": lambda rpc: bool(rpc(pb.FindSentRequest(idempotency_keys=["k"])).assessment_ids),
        "GetFarm": lambda rpc: rpc(pb.GetFarmRequest(farm=farm.name)).name == farm.name,
        "Live": lambda rpc: not next(rpc(iter(live_frames))).HasField("score"),
    }
    services = pb.DESCRIPTOR.services_by_name.values()
    assert set(calls) == {method.name for service in services for method in service.methods}

    def call_rpc(name, key):
        try:
            return calls[name](partial(getattr(stub, name), metadata=build_auth_metadata(key) if key else None))
        except grpc.RpcError as error:
            return error.code().name

    with server.open_stub() as stub:
        for name in calls:
            assert call_rpc(name, None) == call_rpc(name, foreign_keys.revoked) == "UNAUTHENTICATED", name
            assert {call_rpc(name, key) for key in foreign_keys.active} <= {"NOT_FOUND", False}, name
            assert call_rpc(name, farm.farmer) == (name != "Live"), name
            assert call_rpc(name, farm.vet) == call_rpc(name, farm.admin) == (name not in ("Live", "FindSent")), name


def test_farmer_can_grant_and_revoke_only_the_vet_role(server, farm, photo):
    vet_key = server.create_key("Practice", role="vet")
    assessment_path = server.upload(photo, farm.farmer).headers["location"]
    member_path = get_member_path(server, farm, vet_key)
    response = server.request("PUT", member_path, farm.farmer, json={"role": "admin"})
    assert parse_problem_response(response) == (403, "forbidden")
    server.request("PUT", member_path, farm.farmer, json={"role": "vet"})
    assert server.get(assessment_path, vet_key).status_code == 200
    server.request("DELETE", member_path, farm.farmer)
    assert server.get(assessment_path, vet_key).status_code == 404


def test_sign_in_code_is_invalid_after_use_expiry_or_key_revocation(server, farm):
    def create_code():
        link = server.request("POST", "/v1/sign-in-links", farm.farmer, json=ORIGIN_FIELD).json()
        return link["url"].removeprefix("https://wince.invalid/#sign-in=")

    used_code, orphaned_code, expired_code = create_code(), create_code(), create_code()
    key = redeem_code(server, used_code).json()["key"]
    assert server.get("/v1/me", key).json() == server.get("/v1/me", farm.farmer).json()
    with server.sessions.begin() as session:
        session.get(tables.SignInCode, hash_secret(expired_code)).expires_at = tables.get_current_time()
    for code in (used_code, expired_code):
        assert parse_problem_response(redeem_code(server, code)) == UNAUTHENTICATED
    server.request("DELETE", f"/v1/keys/{server.list_items('/v1/keys', key)[0]['id']}", key)
    assert parse_problem_response(redeem_code(server, orphaned_code)) == UNAUTHENTICATED


def test_last_admin_cannot_leave_and_removal_invalidates_invitations(server, farm):
    admin_path = get_member_path(server, farm, farm.admin)
    demotion = server.request("PUT", admin_path, farm.farmer, json={"role": "vet"})
    assert parse_problem_response(demotion) == (403, "forbidden")
    assert parse_problem_response(server.request("DELETE", admin_path, farm.admin)) == (409, "conflict")
    invitations_path, invitation = f"/v1/farms/{farm.name}/invitations", ORIGIN_FIELD | {"role": "admin"}
    code = server.request("POST", invitations_path, farm.admin, json=invitation).json()["url"].partition("=")[2]
    assert parse_problem_response(server.request("DELETE", admin_path, farm.admin)) == (409, "conflict")
    server.request("DELETE", admin_path, server.create_key(farm.name, role="admin"))
    assert parse_problem_response(redeem_code(server, code)) == UNAUTHENTICATED
