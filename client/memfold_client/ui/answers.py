"""Messages and errors as HTTP gives them."""

from typing import Any

from fastapi.responses import JSONResponse
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from memfold_client.errors import MemfoldError

STATUSES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "FAILED_PRECONDITION": 409,
    "RESOURCE_EXHAUSTED": 413,
    "UNAVAILABLE": 503,
}


def fields(message: Message) -> dict[str, Any]:
    """What `--json` prints."""
    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def error_fields(error: MemfoldError) -> dict[str, Any]:
    return {"error": {"code": error.code, "message": str(error)}}


def refusal(error: MemfoldError) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if error.code == "UNAUTHENTICATED" else None
    return JSONResponse(error_fields(error), STATUSES.get(error.code, 500), headers)
