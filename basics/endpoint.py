"""A chat model behind an OpenAI-compatible endpoint."""

import asyncio
import os
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from basics.errors import UserError, excerpt, first_line
from basics.settings import Section


class EndpointSettings(Section):
    endpoint: str
    """The address of the API, which mostly ends in `/v1`."""
    model: str
    key_variable: str = "OPENAI_API_KEY"
    """The environment variable that holds the key, if the endpoint needs one."""
    concurrency: int = Field(8, ge=1, le=1024)
    retries: int = Field(4, ge=0)
    timeout: float = Field(100, gt=0)

    @field_validator("endpoint")
    @classmethod
    def _holds_no_secret(cls, address: str) -> str:
        parts = urlsplit(address)
        if "@" in parts.netloc or parts.query:
            raise UserError("An address must hold no key or password. Set OPENAI_API_KEY.")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UserError(f"{excerpt(address)} is not like http://127.0.0.1:11434/v1.")
        return address if parts.path.strip("/") else address.rstrip("/") + "/v1"


class Answer(NamedTuple):
    text: str
    finish_reason: str | None
    usage: Any
    """The tokens that it took, if the endpoint counts them."""


class NoAnswer(Exception):
    """One request failed, for a reason that need not hold for the next."""


class Endpoint:
    def __init__(self, settings: EndpointSettings) -> None:
        import openai

        self.settings, self._slots = settings, asyncio.Semaphore(settings.concurrency)
        self._key = os.environ.get(settings.key_variable) or "no-key"
        self._client = openai.AsyncOpenAI(
            base_url=settings.endpoint,
            api_key=self._key,
            max_retries=settings.retries,
            timeout=settings.timeout,
        )

    async def ask(
        self, messages: list[Any], on_text: Callable[[str], None] | None = None, **options: Any
    ) -> Answer:
        """`on_text` is given the reply as it grows."""
        import openai

        options |= {"stream": True, "stream_options": {"include_usage": True}} if on_text else {}
        model, where = self.settings.model, self.settings.endpoint
        try:
            async with self._slots:
                answer: Any = await self._client.chat.completions.create(
                    model=model, messages=messages, **options
                )
                if on_text:
                    async with answer:
                        return await _followed(answer, on_text)
            choice = answer.choices[0]
            return Answer(
                (choice.message.content or "").strip(), choice.finish_reason, answer.usage
            )
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            raise UserError(f"{where} refuses the key in {self.settings.key_variable}.") from None
        except openai.NotFoundError:
            raise UserError(f"{where} has no model {excerpt(model)}, or is not an API.") from None
        except openai.APIError as error:
            cause = first_line(error).replace(self._key, "...")[:200]
            raise NoAnswer(f"{where} failed: {cause}") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise NoAnswer(f"{where} did not answer as an OpenAI-compatible API does.") from None


async def _followed(chunks: Any, on_text: Callable[[str], None]) -> Answer:
    text, reason, usage = "", None, None
    async for chunk in chunks:
        usage = chunk.usage or usage
        for choice in chunk.choices or ():
            text, reason = text + (choice.delta.content or ""), choice.finish_reason or reason
            on_text(text.strip())
    if reason is None:
        raise ValueError("The stream has no end.")
    return Answer(text.strip(), reason, usage)
