"""What every request passes before its route: the key, the body's limit, and the count."""

import hmac
import time
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serve.errors import Refusal
from serve.metrics import Metrics
from serve.schemas import MAX_BODY
from serve.settings import digest

CLIENT_LEFT = 499
TOO_LARGE = f"The body is over the limit of {MAX_BODY:,} bytes."


@dataclass
class Guard:
    app: ASGIApp
    key_digest: bytes | None
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, size = time.monotonic(), CLIENT_LEFT, 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY:
                raise HTTPException(413, TOO_LARGE)
            return message

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        refusal = self._refusal(scope)
        try:
            with self.metrics.open.track_inprogress():
                await (refusal.response() if refusal else self.app)(scope, limited, noted)
        except Exception:
            status = 500
            raise
        finally:
            # Never the path as it was sent, which would let a client make labels without end.
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.requests.labels(route, status).inc()
            self.metrics.seconds.labels(route).observe(time.monotonic() - started)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if self.key_digest and path.startswith(("/v1", "/metrics")):
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            is_right = hmac.compare_digest(digest(key.strip()), self.key_digest)
            if scheme.lower() != b"bearer" or not is_right:
                return Refusal(401, "Send the server's API key as Authorization: Bearer KEY.")
        length = headers.get(b"content-length", b"")
        return Refusal(413, TOO_LARGE) if length.isdigit() and int(length) > MAX_BODY else None
