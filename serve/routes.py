"""The HTTP interface."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from serve import schemas
from serve.errors import Refusal, invalid
from serve.forwarding import Planners
from serve.guard import Guard

PLAYGROUND = Path(__file__).parent / "playground"
POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
ERRORS = {
    401: "The API key is missing or wrong",
    404: "That planner or model is not loaded",
    413: "The body is too large",
    422: "The request is not valid",
    503: "Busy, restarting or past the deadline; see Retry-After",
}
ROUTES: dict[str, tuple[type[schemas.Ask], type, str]] = {
    "bpot/plan": (schemas.BpotPlanAsk, schemas.BpotPlans, "Plan a sketch"),
    "bpot/story": (schemas.BpotStoryAsk, schemas.BpotStories, "Plan a sketch and write its story"),
    "graphplan/plan": (schemas.GraphPlanAsk, schemas.PhrasePlans, "Plan a chain of phrases"),
    "graphplan/next": (schemas.NextAsk, schemas.NextPhrases, "List the phrases that may follow"),
    "graphplan/story": (schemas.GraphStoryAsk, schemas.PhraseStories, "Plan and write a story"),
}


def build_routes(
    planners: Planners,
    models: schemas.Models,
    is_ready: Callable[[], Awaitable[bool]],
    key_digest: bytes | None,
    cors: list[str],
) -> FastAPI:
    app = FastAPI(title="Analepsis", version=version("analepsis"), redoc_url=None)
    errors: dict[int | str, dict[str, Any]] = {
        status: {"model": schemas.ErrorAnswer, "description": text}
        for status, text in ERRORS.items()
    }
    # The guard checks the key. This only puts it into the OpenAPI description.
    keyed = [Depends(HTTPBearer(auto_error=False))] if key_digest else []
    for path, (ask, answer, summary) in ROUTES.items():
        streams: dict[int | str, Any] = {200: {"content": {"text/event-stream": {}}}}
        app.post(
            f"/v1/{path}",
            name=summary,
            operation_id=path.replace("/", "_"),
            response_model=answer,
            responses=errors | streams if path.endswith("story") else errors,
            dependencies=keyed,
        )(_endpoint(planners, path.partition("/")[0], ask))

    @app.get("/v1/models", responses={401: errors[401]}, dependencies=keyed)
    async def loaded_models() -> schemas.Models:
        return models

    @app.get("/healthz", responses={503: errors[503]})
    async def readiness() -> dict[str, str]:
        if not await is_ready():
            raise Refusal(503, "The models are not loaded yet.")
        return {"status": "ready"}

    @app.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(generate_latest(planners.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def playground() -> Response:
        return FileResponse(PLAYGROUND / "index.html", headers={"Content-Security-Policy": POLICY})

    app.mount("/playground", StaticFiles(directory=PLAYGROUND))
    for kind in (Refusal, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, key_digest=key_digest, metrics=planners.metrics)
    if (
        cors
    ):  # Outside the guard: a preflight carries no key, and a page must be able to read a 401.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=cors,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
            expose_headers=["Retry-After"],
        )
    return app


def _endpoint(planners: Planners, kind: str, schema: type[schemas.Ask]) -> Callable[..., Any]:
    async def endpoint(ask: schema) -> Response:  # type: ignore[valid-type]
        return await planners.answer(kind, ask)

    return endpoint


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return error.response()
        case RequestValidationError():
            ask = ROUTES[request.scope["route"].path.removeprefix("/v1/")][0]
            return invalid(
                error, [f.alias or name for name, f in ask.model_fields.items()]
            ).response()
        case HTTPException(status_code=400):
            return Refusal(422, "The body cannot be read as JSON.").response()
        case HTTPException(status_code=404):
            return Refusal(404, "There is no such route. /docs lists them.").response()
        case HTTPException():
            return Refusal(error.status_code, error.detail).response(error.headers)
    return Refusal(500, "The server failed. Its log has the cause.").response()
