"""The server's errors, which are all sent as `{"error": {"message", "field"}}`."""

import json
import re
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.responses import Response

from basics.errors import UserError, excerpt, suggest

RETRY_SECONDS = 2
MAX_MESSAGE = 500


class ApiError(Exception):
    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(status, message, field)
        self.status, self.message, self.field = status, message, field

    @staticmethod
    def of(error: "ApiError | UserError") -> "ApiError":
        if isinstance(error, ApiError):
            return error
        is_upstream = error.field == "endpoint"
        return ApiError(502, str(error)) if is_upstream else ApiError(422, str(error), error.field)

    @property
    def body(self) -> dict[str, Any]:
        return {"error": {"message": self.message[:MAX_MESSAGE], "field": self.field}}

    def response(self, headers: Any = None) -> Response:
        own = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": str(RETRY_SECONDS)}}
        headers = headers or own.get(self.status)
        return Response(json.dumps(self.body), self.status, headers, "application/json")


def invalid_body(error: RequestValidationError, fields: list[str]) -> ApiError:
    """Describe the first thing wrong with a body, quoting at most a short excerpt of it."""
    first = error.errors()[0]
    field = ".".join(str(part)[:40] for part in first["loc"][1:5])
    field = re.sub(r"\.(str|list\[.*)$", "", field)  # One of a union's types.
    if first["type"] == "json_invalid":
        return ApiError(422, f"The body is not valid JSON: {first['ctx']['error']} at {field}.")
    if not field:
        return ApiError(422, "The body must be a JSON object, with Content-Type: application/json.")
    if first["type"] == "missing":
        return ApiError(422, f"{field} is required.", field)
    if first["type"] == "extra_forbidden":
        return ApiError(422, f"This route has no field {field}.{suggest(field, fields)}", field)
    return ApiError(422, f"{field}: {first['msg']}, got {excerpt(first['input'])}.", field)
