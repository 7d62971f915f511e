import asyncio
import json
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse

from wince.tabular.header import UnclearHeaderError
from wince.tabular.reader import ReadOptions, parse_column_map
from wince_api.auth.dependencies import CurrentCaller
from wince_api.herd_lists.schemas import ImportQuery, ImportSummary
from wince_api.herd_lists.service import HerdListService
from wince_api.http.dependencies import inject_service
from wince_api.http.problems import convert_to_problem_response

router = APIRouter(tags=["animals"])
HerdListServiceDep = Annotated[HerdListService, inject_service(HerdListService)]
TABLE_CONTENT = {
    "text/csv": {"schema": {"type": "string"}, "example": "tag,name,breed\n0042,Bramble,Jersey\n"},
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": {
        "schema": {"type": "string", "format": "binary"}
    },
}


@router.post(
    "/farms/{farm}/herd-list",
    response_model=ImportSummary,
    openapi_extra={"requestBody": {"required": True, "content": TABLE_CONTENT}},
)
async def import_herd_list(
    farm: str,
    query: Annotated[ImportQuery, Query()],
    request: Request,
    caller: CurrentCaller,
    service: HerdListServiceDep,
) -> ImportSummary | JSONResponse:
    """Import a CSV or xlsx body. Each row has a `tag`, `eid` or `national_id`.

    The optional columns are `species`, `name`, `breed`, `pen`, `birth_date` and `notes`. If the header is unclear, the
    problem's `headings` lists the file's own columns, for `column` to map.
    """
    options = ReadOptions(parse_column_map(query.column), query.encoding, query.sheet, query.date_order)
    try:
        return await asyncio.to_thread(service.import_herd_list, caller, farm, await request.body(), options)
    except UnclearHeaderError as error:
        problem = convert_to_problem_response(error)
        body = json.loads(bytes(problem.body)) | {"headings": error.headings}
        return JSONResponse(body, problem.status_code, media_type=problem.media_type)
