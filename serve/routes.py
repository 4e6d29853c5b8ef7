"""The FastAPI application, which turns each body into a `GenerationRequest` for a deployment."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from basics.errors import UserError
from planners.request import GenerationRequest
from planners.results import NextPhrases
from serve import chat, schemas
from serve.chat_answers import ChatAnswer, ChatCompletion
from serve.client import PlainAnswer, PlannerClient
from serve.errors import ApiError, invalid_body
from serve.middleware import TOO_LARGE, ApiMiddleware, HostCheck
from serve.settings import ServerSettings

PLAYGROUND = Path(__file__).parent / "playground"
POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
ERRORS = {
    401: "The API key is missing or wrong",
    404: "That planner or model is not loaded",
    413: "The body is too large",
    422: "The request is not valid",
    502: "The model's endpoint failed",
    503: "Busy, restarting or past the deadline; see Retry-After",
}
CHAT, ALIGN = "chat/completions", "align"
ROUTES: dict[str, tuple[type[schemas.Body], type, str]] = {
    "prose/plan": (schemas.ProsePlanBody, schemas.ProsePlans, "Plan an outline"),
    "prose/story": (schemas.ProseStoryBody, schemas.ProseStories, "Write prose from an outline"),
    ALIGN: (schemas.AlignBody, schemas.Alignment, "Find which event each sentence tells"),
    "bpot/plan": (schemas.BpotPlanBody, schemas.BpotPlans, "Plan a sketch"),
    "bpot/story": (schemas.BpotStoryBody, schemas.BpotStories, "Plan a sketch and write its story"),
    "graphplan/plan": (schemas.PhrasePlanBody, schemas.PhrasePlans, "Plan a chain of phrases"),
    "graphplan/next": (schemas.NextBody, NextPhrases, "List the phrases that may follow"),
    "graphplan/story": (schemas.PhraseStoryBody, schemas.PhraseStories, "Plan and write a story"),
    CHAT: (chat.ChatBody, ChatCompletion, "Write a story for an OpenAI client"),
}


def build_routes(
    client: PlannerClient,
    models: schemas.Models,
    is_ready: Callable[[], Awaitable[bool]],
    key_digest: bytes | None,
    settings: ServerSettings,
) -> FastAPI:
    app = FastAPIOffline(title="Analepsis", version=version("analepsis"), redoc_url=None)
    errors: dict[int | str, dict[str, Any]] = {
        status: {"model": schemas.ErrorAnswer, "description": text}
        for status, text in ERRORS.items()
    }
    # The middleware checks the key. This only puts it into the OpenAPI description.
    keyed = [Depends(HTTPBearer(auto_error=False))] if key_digest else []
    own = {CHAT: _chat_endpoint(client, models), ALIGN: _align_endpoint(client)}
    for path, (body, answer, summary) in ROUTES.items():
        streams: dict[int | str, Any] = {200: {"content": {"text/event-stream": {}}}}
        endpoint = own.get(path) or _endpoint(client, body, path)
        app.post(
            f"/v1/{path}",
            name=summary,
            operation_id=path.replace("/", "_"),
            response_model=answer,
            responses=errors | streams if "stream" in body.model_fields else errors,
            dependencies=keyed,
        )(endpoint)

    @app.get("/v1/models", responses={401: errors[401]}, dependencies=keyed)
    async def loaded_models() -> schemas.Models:
        return models

    @app.get("/healthz", responses={503: errors[503]})
    async def readiness() -> dict[str, str]:
        if not await is_ready():
            raise ApiError(503, "The models are not loaded yet.")
        return {"status": "ready"}

    @app.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(generate_latest(client.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def playground() -> Response:
        return FileResponse(PLAYGROUND / "index.html", headers={"Content-Security-Policy": POLICY})

    app.mount("/playground", _FreshFiles(directory=PLAYGROUND))
    for kind in (ApiError, UserError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _error_response)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=schemas.MAX_BODY)
    app.add_middleware(ApiMiddleware, key_digest=key_digest, metrics=client.metrics)
    if not key_digest:
        app.add_middleware(HostCheck, names=settings.allow_hosts)
    if settings.cors:  # It is outermost: a preflight has no key, and a page must read a 401.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
            expose_headers=["Retry-After"],
        )
    return app


class _FreshFiles(StaticFiles):
    """A browser asks before it reuses these, or an upgrade could mix old and new modules."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def _endpoint(client: PlannerClient, schema: Any, path: str) -> Callable[..., Any]:
    kind, action = path.split("/")

    async def endpoint(body: schema) -> Response:
        request, options = await asyncio.to_thread(_parse, body, kind, action != "story")
        return await client.answer(kind, action, request, PlainAnswer(), **options)

    return endpoint


def _align_endpoint(client: PlannerClient) -> Callable[..., Any]:
    async def endpoint(body: schemas.AlignBody) -> Response:
        return await client.answer(next(iter(client.handles)), ALIGN, body, PlainAnswer())

    return endpoint


def _chat_endpoint(client: PlannerClient, models: schemas.Models) -> Callable[..., Any]:
    async def endpoint(body: chat.ChatBody) -> Response:
        model = chat.chosen_model(body, models.models)
        story_body, warnings = chat.story_body(body, model)
        request, options = await asyncio.to_thread(_parse, story_body, model.kind, False)
        form = ChatAnswer(
            model.name, request.seed, warnings, bool(body.stream_options.include_usage)
        )
        return await client.answer(model.kind, "story", request, form, **options)

    return endpoint


def _parse(body: Any, kind: str, plan_only: bool) -> tuple[GenerationRequest, dict[str, Any]]:
    """The request for the model, and the options for the server."""
    own = schemas.ServerOptions.model_fields
    given = body.model_dump(exclude={"text", *own}, exclude_unset=True)
    request_kind = "chat" if kind == "prose" else kind
    request = GenerationRequest.parse(request_kind, body.text, plan_only=plan_only, **given)
    if request.n * request.candidates > schemas.MAX_WRITTEN:
        raise UserError(f"n times best_of may be at most {schemas.MAX_WRITTEN}.", "best_of")
    return request, body.model_dump(include=set(own))


async def _error_response(request: Request, error: Exception) -> Response:
    match error:
        case ApiError() | UserError():
            return ApiError.of(error).response()
        case RequestValidationError():
            body = ROUTES[request.scope["route"].path.removeprefix("/v1/")][0]
            fields = [field.alias or name for name, field in body.model_fields.items()]
            return invalid_body(error, fields).response()
        case HTTPException(status_code=400):
            return ApiError(422, "The body cannot be read as JSON.").response()
        case HTTPException(status_code=404):
            return ApiError(404, "There is no such route. /docs lists them.").response()
        case HTTPException(status_code=413):
            return ApiError(413, TOO_LARGE).response()
        case HTTPException():
            return ApiError(error.status_code, error.detail).response(error.headers)
    return ApiError(500, "The server failed. Its log has the cause.").response()
