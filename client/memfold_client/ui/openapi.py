"""Describes the routes for scripts. The schemas of their answers are read from the proto's descriptors."""

from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message

from memfold_client.ui import answers

_SCALARS: dict[int, dict[str, Any]] = {
    Field.TYPE_STRING: {"type": "string"},
    Field.TYPE_BOOL: {"type": "boolean"},
    Field.TYPE_UINT32: {"type": "integer", "minimum": 0},
    Field.TYPE_DOUBLE: {"type": "number"},
}
_SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "query": {"type": "apiKey", "in": "query", "name": "token"},
}


def operation(name: str, body: type[msgspec.Struct], answer: type[Message]) -> dict[str, Any]:
    """The keyword arguments of a route."""
    request = msgspec.json.schema(body)["$defs"][body.__name__]
    text = {"type": "string"}
    error = _object("Refusal", {"error": _object("Error", {"code": text, "message": text})})
    responses = {status: {"description": code, **_json(error)} for code, status in answers.STATUSES.items()}
    responses[200] = {"description": "What the command prints under --json.", **_json(_message(answer.DESCRIPTOR))}
    return {
        "operation_id": name,
        "responses": dict(sorted(responses.items())),
        "openapi_extra": {"requestBody": {"required": bool(request.get("required")), **_json(request)}},
    }


def document(app: FastAPI) -> dict[str, Any]:
    described = get_openapi(title=app.title, version=app.version, routes=app.routes)
    return described | {"components": {"securitySchemes": _SECURITY}, "security": [{name: []} for name in _SECURITY]}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _object(title: str, properties: dict[str, Any]) -> dict[str, Any]:
    return {"title": title, "type": "object", "properties": properties, "required": list(properties)}


def _message(descriptor: Any) -> dict[str, Any]:
    if descriptor.full_name == "google.protobuf.Timestamp":
        return {"type": "string", "format": "date-time"}
    schema = _object(descriptor.name, {field.name: _field(field) for field in descriptor.fields})
    return schema | {"required": [field.name for field in descriptor.fields if not field.has_presence]}


def _field(field: Any) -> dict[str, Any]:
    one = _message(field.message_type) if field.message_type else _SCALARS[field.type]
    return {"type": "array", "items": one} if field.is_repeated else one
