"""The Serve application: `serve.application:build` is the `import_path` of a config file."""

import asyncio
import math
import time
from typing import Any

from fastapi import FastAPI
from ray import serve

from serve import schemas
from serve.forwarding import Planners
from serve.metrics import Metrics
from serve.replica import BATCH_SIZE, Replica
from serve.routes import build_routes
from serve.settings import Hosted, ServerSettings, find_hosted, key_digest

DEPLOYMENTS = {"bpot": "BPOT", "graphplan": "GraphPlan"}
READINESS_SECONDS = 1


def build(args: dict[str, Any]) -> Any:
    """For a config file, which sets each deployment's resources."""
    return application(ServerSettings.read(args), gpus=0)


def application(settings: ServerSettings, gpus: float) -> Any:
    hosted = find_hosted(settings.models)
    shared = {
        # Old replicas serve until their successors are ready, and then finish what they hold.
        "max_surge_percent": 100,
        "graceful_shutdown_timeout_s": settings.deadline,
        "health_check_period_s": 2,
        "logging_config": {"enable_access_log": False},
    }
    planners = {
        kind: serve.deployment(
            Replica,
            name=name,
            # Room for the next batch to gather while one is decoded.
            max_ongoing_requests=2 * BATCH_SIZE,
            max_queued_requests=settings.queue,
            max_constructor_retry_count=2,
            ray_actor_options={"num_cpus": 0, "num_gpus": gpus},
            **shared,
        ).bind(kind, hosted, settings.device, settings.precision)
        for kind, name in DEPLOYMENTS.items()
        if any(each.manifest.kind == kind for each in hosted)
    }
    # The planners refuse what is too much, so that those refusals have our shape.
    ingress = serve.deployment(
        Ingress, max_ongoing_requests=10_000, ray_actor_options={"num_cpus": 0}, **shared
    )
    models = schemas.Models(models=list(map(_described, hosted)))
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
        self.kinds, self.ready, self.asked = list(handles), False, -math.inf
        planners = Planners(handles, settings.deadline, Metrics())
        self.routes = build_routes(planners, models, self._is_ready, key_digest, settings.cors)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self.routes

    async def _is_ready(self) -> bool:
        """Asks the controller, not the planners, which a full queue would make look dead."""
        if time.monotonic() > self.asked + READINESS_SECONDS:
            self.asked = time.monotonic()
            status = await asyncio.to_thread(serve.status)
            own = status.applications[serve.get_replica_context().app_name].deployments
            self.ready = all(own[DEPLOYMENTS[k]].replica_states.get("RUNNING") for k in self.kinds)
        return self.ready


def _described(hosted: Hosted) -> schemas.Model:
    manifest = hosted.manifest
    is_bpot = manifest.kind == "bpot"
    return schemas.Model.model_validate(
        manifest.model_dump(include={"kind", "input", "length", "metrics"})
        | {
            "name": hosted.name,
            "writes": is_bpot or (hosted.folder / "writer").is_dir(),
            "ordered": is_bpot and manifest.plan == "sketch",
            "plans": manifest.plan != "none",
        }
    )
