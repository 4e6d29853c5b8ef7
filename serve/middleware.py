"""The middleware that checks a request's host, API key and size, and counts it for Prometheus."""

import hmac
import ipaddress
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serve.errors import ApiError
from serve.schemas import MAX_BODY
from serve.settings import digest

CLIENT_LEFT = 499
TOO_LARGE = f"The body is over the limit of {MAX_BODY:,} bytes."
UNKNOWN_HOST = (
    "This server has no API key, so it answers only to its own names. Start it with "
    "--allow-host NAME (in a Serve config file, allow_hosts), or set ANALEPSIS_API_KEY."
)


class ServerMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "analepsis", "registry": self.registry}
        self.requests = Counter("requests", "Requests answered.", ["route", "status"], **own)
        seconds = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
        self.seconds = Histogram(
            "request_seconds", "Time to the end of an answer.", ["route"], buckets=seconds, **own
        )
        self.open = Gauge("open_requests", "Requests in progress.", **own)
        self.stories = Counter("stories", "Stories written.", ["planner"], **own)
        about = "For each decoded request, the stories and plans in its batch."
        sizes = (1, 2, 4, 8, 16, 32)
        self.batch = Histogram("batch_size", about, ["planner"], buckets=sizes, **own)


@dataclass
class ApiMiddleware:
    app: ASGIApp
    key_digest: bytes | None
    metrics: ServerMetrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.monotonic(), CLIENT_LEFT

        async def record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        error = self._check(scope)
        try:
            with self.metrics.open.track_inprogress():
                await (error.response() if error else self.app)(scope, receive, record_status)
        except Exception:
            status = 500
            raise
        finally:
            # The path as it was sent would let a client create any number of labels.
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.requests.labels(route, status).inc()
            self.metrics.seconds.labels(route).observe(time.monotonic() - started)

    def _check(self, scope: Scope) -> ApiError | None:
        headers = dict(scope["headers"])
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if self.key_digest and path.startswith(("/v1", "/metrics")):
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            is_right = hmac.compare_digest(digest(key.strip()), self.key_digest)
            if scheme.lower() != b"bearer" or not is_right:
                return ApiError(401, "Send the server's API key as Authorization: Bearer KEY.")
        # Starlette limits the body, but would refuse a declared length in plain text, not JSON.
        length = headers.get(b"content-length", b"")
        return ApiError(413, TOO_LARGE) if length.isdigit() and int(length) > MAX_BODY else None


class HostCheck:
    """Without a key, a web page could reach the server by pointing its own name at our address.

    An address is no such name, so only names have to be known. Starlette compares them.
    """

    def __init__(self, app: ASGIApp, names: Sequence[str]) -> None:
        self.app, self.names = app, ["localhost", "*.localhost", socket.gethostname(), *names]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or _is_address(Headers(scope=scope).get("host", "")):
            return await self.app(scope, receive, send)
        answer: ASGIApp = ApiError(400, UNKNOWN_HOST).response()

        async def admit(*_: object) -> None:
            nonlocal answer
            answer = self.app

        async def ignore(_: Message) -> None:
            """Starlette's refusal is plain text that names no remedy."""

        await TrustedHostMiddleware(admit, self.names, www_redirect=False)(scope, receive, ignore)
        return await answer(scope, receive, send)


def _is_address(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(urlsplit(f"//{host}").hostname or ""))
    except ValueError:
        return False
