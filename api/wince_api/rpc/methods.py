"""The unary RPCs, and the table of all RPC methods."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from wince.limits import MAX_LOOKUP_KEYS, MAX_WAIT_S
from wince.schemas.messages import convert_to_message, get_set_fields
from wince.v1 import service_pb2 as pb
from wince_api.assessments.schemas import HistoryQuery
from wince_api.common.errors import ApiError
from wince_api.common.fields import validate_fields
from wince_api.rpc.context import RpcContext
from wince_api.rpc.files import assess_batch, assess_file
from wince_api.rpc.live import score_live_frames


async def get_assessment(context: RpcContext, request: pb.GetRequest) -> pb.Assessment:
    if not request.wait_s >= 0:  # Also rejects NaN.
        raise ApiError("invalid_request", f"wait_s: expected 0 or more, got {request.wait_s}.")
    timeout_s = min(request.wait_s, MAX_WAIT_S)
    assessment = await context.services.assessments.wait_for_assessment(context.caller, request.id, timeout_s)
    return convert_to_message(assessment, pb.Assessment)


async def list_assessments(context: RpcContext, request: pb.ListRequest) -> pb.ListResponse:
    query, service = validate_fields(HistoryQuery, get_set_fields(request)), context.services.assessments
    return await asyncio.to_thread(
        lambda: convert_to_message(service.list_assessments(context.caller, query), pb.ListResponse)
    )


async def find_sent_files(context: RpcContext, request: pb.FindSentRequest) -> pb.FindSentResponse:
    if len(keys := list(request.idempotency_keys)) > MAX_LOOKUP_KEYS:
        raise ApiError("invalid_request", f"idempotency_keys: expected at most {MAX_LOOKUP_KEYS}, got {len(keys)}.")
    ids_by_key = await asyncio.to_thread(context.services.assessments.find_by_idempotency_keys, context.caller, keys)
    live_ids_by_key = {key: assessment_id for key, assessment_id in ids_by_key.items() if assessment_id}
    return pb.FindSentResponse(assessment_ids=live_ids_by_key, deleted=ids_by_key.keys() - live_ids_by_key.keys())


async def get_farm(context: RpcContext, request: pb.GetFarmRequest) -> pb.Farm:
    farm = context.caller.get_farm(request.farm or None)
    return pb.Farm(id=farm.id, name=farm.name, role=farm.role)


METHODS_BY_NAME: dict[str, Callable[[RpcContext, Any], Awaitable[Any]]] = {
    "Assess": assess_file,
    "AssessMany": assess_batch,
    "Get": get_assessment,
    "List": list_assessments,
    "FindSent": find_sent_files,
    "GetFarm": get_farm,
    "Live": score_live_frames,
}
