"""The Serve application: `serve.application:build` is the `import_path` of a config file."""

import asyncio
import math
import time
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from ray import serve

from basics.settings import validate
from serve import schemas
from serve.client import PlannerClient
from serve.deployment import PlannerDeployment, stay_on_loopback
from serve.middleware import ServerMetrics
from serve.routes import build_routes
from serve.scheduler import BATCH_SIZE
from serve.settings import ServedModel, ServerSettings, find_served_models, key_digest

DEPLOYMENTS = {"prose": "Prose", "bpot": "BPOT", "graphplan": "GraphPlan"}
READINESS_SECONDS = 1
NOT_SPOT = {"ray.io/market-type": "!spot"}


def build(args: dict[str, Any]) -> Any:
    """Build the application for a Serve config file, which sets each deployment's resources."""
    return application(validate(ServerSettings, args), gpus=0)


def application(settings: ServerSettings, gpus: float) -> Any:
    served = find_served_models(settings)
    shared = {
        # Old replicas serve until their successors are ready, and then finish what they hold.
        "max_surge_percent": 100,
        "graceful_shutdown_timeout_s": settings.deadline,
        "health_check_period_s": 2,
        "logging_config": {"enable_access_log": False},
    }
    planners = {
        kind: serve.deployment(
            PlannerDeployment,
            name=name,
            # This leaves room for the next batch to gather while one is decoded.
            max_ongoing_requests=2 * BATCH_SIZE,
            max_constructor_retry_count=2,
            ray_actor_options={"num_cpus": 0, "num_gpus": gpus, "label_selector": NOT_SPOT},
            **shared,
        ).bind(kind, served, settings.device, settings.precision)
        for kind, name in DEPLOYMENTS.items()
        if any(each.kind == kind for each in served)
    }
    # Our client limits the queue, because Serve's own 503 would not be in our error format.
    ingress = serve.deployment(
        Ingress,
        max_ongoing_requests=10_000,
        ray_actor_options={"num_cpus": 0, "label_selector": NOT_SPOT},
        **shared,
    )
    listed = [schemas.OpenAiModel(id=each.name, created=each.saved_at) for each in served]
    models = schemas.Models(models=list(map(_describe, served)), data=listed)
    return ingress.bind(planners, models, settings, key_digest(settings))


@serve.ingress()
class Ingress:
    def __init__(
        self,
        handles: dict[str, Any],
        models: schemas.Models,
        settings: ServerSettings,
        key_digest: bytes | None,
    ) -> None:
        stay_on_loopback()
        self.kinds, self.ready, self.asked = list(handles), False, -math.inf
        client = PlannerClient(handles, settings.deadline, ServerMetrics(), settings.queue)
        self.routes = build_routes(client, models, self._is_ready, key_digest, settings)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self.routes

    async def _is_ready(self) -> bool:
        """Ask Serve's controller, because a planner with a full queue would seem to be down."""
        if time.monotonic() > self.asked + READINESS_SECONDS:
            self.asked = time.monotonic()
            status = await asyncio.to_thread(serve.status)
            own = status.applications[serve.get_replica_context().app_name].deployments
            self.ready = all(own[DEPLOYMENTS[k]].replica_states.get("RUNNING") for k in self.kinds)
        return self.ready


def _describe(served: ServedModel) -> schemas.Model:
    manifest, objective = served.manifest, served.manifest.config.get("objective")
    return schemas.Model(
        name=served.name,
        kind=served.kind,
        writes=served.kind != "graphplan" or Path(served.place, manifest.story_folder).is_dir(),
        ordered=served.kind == "bpot" and manifest.plan == "sketch",
        plans=manifest.plan != "none",
        objective=objective if isinstance(objective, str) else None,
        at_endpoint=bool(served.endpoint),
        **manifest.model_dump(include={"input", "length", "metrics"}),
    )
