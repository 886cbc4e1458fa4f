"""The OpenAPI schema, made from the same declarations that check requests and encode replies."""

from functools import cache
from typing import Any

from msgspec.json import schema_components

from jobs.api.endpoint import Operation
from jobs.api.errors import Error
from jobs.api.routes import ROUTES
from jobs.core import values

PATH_PARAMETERS = {
    "job_id": {"type": "string", "format": "uuid"},
    "queue": {"type": "string", "minLength": 1, "maxLength": values.MAX_TEXT},
}
MEANINGS = {
    400: "Bad input. Nothing was changed.",
    401: "No key, or one that is unknown or revoked.",
    403: "The user lacks the permission, or a session's request failed the CSRF check.",
    404: "No job has that id.",
    409: "The job's state does not allow it.",
    413: "The body is too large.",
    415: "The body is a multipart form.",
    503: "The database is unavailable.",
}
SECURITY = {
    "apikey": {"type": "apiKey", "in": "header", "name": "apikey", "description": "From `manage.py apikey`."},
    "bearer": {"type": "http", "scheme": "bearer", "description": "The same key."},
}


@cache
def document() -> dict[str, Any]:
    components: dict[str, Any] = {}

    def schema_of(kind: Any) -> Any:
        schemas, named = schema_components(
            kind if isinstance(kind, tuple) else [kind], ref_template="#/components/schemas/{name}"
        )
        _spell_out([schemas, named])
        components.update(named)
        return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}

    paths = {
        f"/{path}": {
            method: {"tags": [tag]} | _operation(path, operation, schema_of)
            for method, operation in view().operations().items()
        }
        for tag, routes in ROUTES.items()
        for path, view in routes.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Jobs Explorer",
            "version": "1",
            "description": "Search, enqueue and operate jobs.",
        },
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": SECURITY},
    }


def _spell_out(schema: Any) -> None:
    """Adds what JSON Schema leaves implied, and generators of clients ask for."""
    if isinstance(schema, dict):
        if schema.get("type") == "array":
            schema.setdefault("items", {})
        if "enum" in schema and all(isinstance(value, str) for value in schema["enum"]):
            schema.setdefault("type", "string")
        schema = list(schema.values())
    for inner in schema if isinstance(schema, list | tuple) else ():
        _spell_out(inner)


def _operation(path: str, operation: Operation, schema_of: Any) -> dict[str, Any]:
    def content(kind: Any, **more: Any) -> dict[str, Any]:
        return {
            "content": {
                "text/plain" if kind is str else "application/json": {"schema": schema_of(kind), **more}
            }
        }

    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schema}
        for name, schema in PATH_PARAMETERS.items()
        if f"{{{name}}}" in path
    ]
    parameters += [
        {"name": name, "in": "query", "description": parameter.label, "schema": parameter.schema}
        for name, parameter in (operation.filters.base_filters if operation.filters else {}).items()
    ]
    errors = {*operation.errors, 503}
    described: dict[str, Any] = {"operationId": operation.name, "summary": operation.summary, "security": []}
    if operation.permissions:
        errors |= {401, 403}
        described["description"] = f"Needs the permission {' or '.join(operation.permissions)}."
        described["security"] = [{name: []} for name in SECURITY]
    if parameters:
        errors.add(400)
        described["parameters"] = parameters
    if operation.body:
        errors |= {400, 413, 415}
        body = content(operation.documented_body or operation.body, example=operation.example)
        described["requestBody"] = {"description": f"Up to {operation.megabytes} MB.", **body}
    responses = {str(operation.status): {"description": "Done.", **content(operation.reply)}}
    responses |= {
        str(status): {"description": MEANINGS[status], **content(Error)} for status in sorted(errors)
    }
    return described | {"responses": responses}
