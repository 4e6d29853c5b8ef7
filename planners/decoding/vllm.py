"""vLLM as an engine: a server of its own, which is sent token ids and each version's adapter.

vLLM pins another torch, so it is a program in another environment, and is never imported.
"""

import asyncio
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx2
import torch

from basics.errors import Failure, UserError
from basics.waiting import POLL_SECONDS, awaited, check_interrupt
from planners.constraints import Actions
from planners.decoding.hypothesis import Hypothesis
from planners.decoding.inputs import DecoderInput
from planners.models import lora
from planners.models.precision import is_mixed
from planners.models.types import Network
from planners.sequences import Output

PROGRAM_VARIABLE = "ANALEPSIS_VLLM"
RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""What it takes as the largest rank."""
START_SECONDS = 1800
ENVIRONMENT = {
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HTTP_TIMEOUT_KEEP_ALIVE": "3600",  # Or it may close a connection as we use it again.
    "VLLM_HOST_IP": "127.0.0.1",  # Or it would find its address by way of a public one.
}
WHILE_WE_LIVE = 'exec 3<&0; (read -r _ <&3; kill 0) & exec "$@" 3<&- </dev/null'
"""Ends the server's own process group once our pipe to it closes, however we end."""


def check_adapter(network: Network) -> None:
    if not lora.has_adapter(network):
        raise UserError("engine=vllm is sent adapters, and not whole weights. Set lora.rank.")
    config = lora.adapter_config(network)
    for name in ("use_dora", "modules_to_save", "trainable_token_indices", "lora_bias"):
        if getattr(config, name):
            raise UserError(f"engine=vllm cannot load an adapter that has {name}.")
    if config.r > RANKS[-1]:
        raise UserError(f"engine=vllm takes a lora.rank of at most {RANKS[-1]}.")


class VllmEngine:
    def __init__(self, network: Network, actions: Actions, gpu_share: float | None) -> None:
        """`network` names the base model, and holds the adapter that `publish` sends."""
        self.network, self.actions = network, actions
        # Only this user can reach a socket in such a folder.
        self._folder = Path(tempfile.mkdtemp(prefix="vllm-"))
        socket, self._log = str(self._folder / "socket"), self._folder / "log"
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        with self._log.open("w") as log:
            self._server = subprocess.Popen(
                ["sh", "-c", WHILE_WE_LIVE, "sh", *self._command(socket, gpu_share)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=inherited | ENVIRONMENT,
                start_new_session=True,
            )
        self.close = weakref.finalize(self, _end, self._server, self._folder)
        limits = httpx2.Limits(max_connections=512)
        transport = httpx2.AsyncHTTPTransport(uds=socket, limits=limits)
        self._client = httpx2.AsyncClient(transport=transport, base_url="http://vllm", timeout=None)
        self._adapter: str | None = None
        self._await_start()

    def publish(self) -> None:
        """Sample with the network's present adapter from now on.

        Each has a new name and folder, which also salt the prefix cache, so none of an older
        version is ever read. The caller makes sure that no sample is under way.
        """
        old, self._adapter = self._adapter, secrets.token_hex(16)
        lora.save_adapter(self.network, folder := self._folder / self._adapter)
        awaited(self._post("load_lora_adapter", lora_name=self._adapter, lora_path=str(folder)))
        if old:
            awaited(self._post("unload_lora_adapter", lora_name=old))
            shutil.rmtree(self._folder / old)

    def generate(self, part: str, inputs: Sequence[DecoderInput]) -> list[Output]:
        for name in filter(None, map(_unsupported, inputs)):
            raise UserError(f"engine=vllm cannot decode with {name}.")

        async def all_of_them() -> list[Output]:
            return await asyncio.gather(*map(self._complete, inputs))

        return awaited(all_of_them())

    async def _complete(self, input: DecoderInput) -> Output:
        """One request for each sample, since those of one request have neighbouring seeds."""
        row, ends, sampling = Hypothesis(input, self.actions), self.actions.enders, input.sampling
        answer = await self._post(
            "completions",
            model=self._adapter,
            cache_salt=self._adapter,
            prompt=list(input.source),
            max_tokens=row.limit,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            top_k=sampling.top_k or 0,
            seed=input.seed % 2**63,
            stop_token_ids=ends.tolist(),
            logprobs=0,
            return_token_ids=True,
        )
        [choice] = answer.json()["choices"]
        actions = self.actions.taken(torch.tensor(choice["token_ids"])).tolist()
        for action, log_prob in zip(actions, choice["logprobs"]["token_logprobs"], strict=True):
            row.take(action, log_prob)
        if row.spans:  # It has reached our limit, or that of the server's context.
            row.abort()
            row.output.cut |= {0}
        return row.output

    async def _post(self, route: str, **body: Any) -> httpx2.Response:
        try:
            answer = await self._client.post(f"/v1/{route}", json=body)
        except httpx2.TransportError:
            raise self._failure("has stopped") from None
        if answer.is_error:
            raise Failure(f"vLLM refuses /v1/{route}: {answer.text[:500]}")
        return answer

    def _command(self, socket: str, gpu_share: float | None) -> list[str]:
        program = os.environ.get(PROGRAM_VARIABLE) or "vllm"
        if not shutil.which(program):
            raise UserError(
                f"engine=vllm cannot find {program}. Install vLLM in an environment of its own, "
                f"and set {PROGRAM_VARIABLE} to its `vllm` program on each node."
            )
        rank = lora.adapter_config(self.network).r
        options = {
            "uds": socket,
            "revision": getattr(self.network, "revision", None),
            "dtype": "bfloat16" if is_mixed(self.network) else "float32",
            "gpu-memory-utilization": gpu_share,
            "max-model-len": "auto",
            "max-lora-rank": next(own for own in RANKS if own >= rank),
            # By default, they ignore the temperature, and the model's own penalties apply.
            "logprobs-mode": "processed_logprobs",
            "generation-config": "vllm",
        }
        flags = [f"--{name}={value}" for name, value in options.items() if value]
        return [program, "serve", self.network.name_or_path, "--enable-lora", *flags]

    def _await_start(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self._server.poll() is None and time.monotonic() < deadline:
            check_interrupt()
            try:
                if awaited(self._client.get("/health", timeout=10)).is_success:
                    return
            except httpx2.TransportError:
                time.sleep(POLL_SECONDS)
        raise self._failure("did not start")

    def _failure(self, what: str) -> Failure:
        print(log := self._log.read_text(errors="replace").strip(), file=sys.stderr)
        last = log.rpartition("\n")[2]
        return Failure(f"vLLM {what}. {last}")


def _unsupported(input: DecoderInput) -> str | None:
    is_reply = [(span.kind, span.given) for span in input.template] == [("reply", None)]
    found = {
        "a template of sentences or events": not is_reply,
        "beams": input.sampling.width > 1,
        "banned words": input.bans is not None,
        "a temperature below 0.01": 0 < input.sampling.temperature < 0.01,  # It would raise that.
    }
    return next((name for name, is_used in found.items() if is_used), None)


def _end(server: subprocess.Popen[bytes], folder: Path) -> None:
    server.communicate()
    shutil.rmtree(folder, ignore_errors=True)
