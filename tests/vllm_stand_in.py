"""A stand-in for `vllm serve`, written from the source of vLLM 0.36, with the traps that it has.

It follows entrypoints/openai/completion, entrypoints/serve/lora, entrypoints/openai/models,
lora/peft_helper.py, and the hashing of prefixes in v1/core/kv_cache_utils.py.
"""

import argparse
import copy
import json
import os
from pathlib import Path

import peft
import torch
import transformers
import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, ConfigDict, Field

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("command", choices=["serve"])
parser.add_argument("model")
parser.add_argument("--uds", required=True)
parser.add_argument("--revision")
parser.add_argument("--dtype", choices=["auto", "bfloat16", "float16", "float32"])
parser.add_argument("--gpu-memory-utilization", type=float)
parser.add_argument("--max-model-len")
parser.add_argument("--enable-lora", action="store_true")
RANKS = 1, 8, 16, 32, 64, 128, 256, 320, 512
parser.add_argument("--max-lora-rank", type=int, choices=RANKS, default=16)
parser.add_argument("--logprobs-mode", default="raw_logprobs")
parser.add_argument("--generation-config", default="auto")
given = parser.parse_args()

base = transformers.AutoModelForCausalLM.from_pretrained(given.model, revision=given.revision)
app, adapters, prefixes = FastAPI(), {}, {}


class Adapter(BaseModel):
    lora_name: str
    lora_path: str = ""
    load_inplace: bool = False


class Completion(BaseModel):
    model_config = ConfigDict(extra="forbid")  # vLLM would ignore a misspelt field.
    model: str | None = None
    prompt: list[int]
    max_tokens: int = Field(16, ge=1)
    temperature: float = 1
    top_p: float = 1
    top_k: int = 0
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    stop_token_ids: list[int] = []
    logprobs: int | None = None
    return_token_ids: bool = False
    cache_salt: str | None = Field(None, min_length=1, max_length=1024)


def record(**event):
    with Path(os.environ["STAND_IN_LOG"]).open("a") as log:
        print(json.dumps(event), file=log)


@app.get("/health")
async def health():
    record(pid=os.getpid(), counted=os.environ.get("VLLM_NO_USAGE_STATS") != "1")


if os.environ.get("VLLM_ALLOW_RUNTIME_LORA_UPDATING") == "1" and given.enable_lora:

    @app.post("/v1/load_lora_adapter", response_class=PlainTextResponse)
    async def load(asked: Adapter):
        config = json.loads(Path(asked.lora_path, "adapter_config.json").read_text())
        if asked.lora_name in adapters and not asked.load_inplace:
            raise HTTPException(400, "It is loaded already.")
        if config["r"] > given.max_lora_rank or config["use_dora"]:
            raise HTTPException(500, "The adapter is not supported.")
        network = peft.PeftModel.from_pretrained(copy.deepcopy(base), asked.lora_path)
        adapters[asked.lora_name] = network, asked.lora_path
        return "Success"

    @app.post("/v1/unload_lora_adapter", response_class=PlainTextResponse)
    async def unload(asked: Adapter):
        if not adapters.pop(asked.lora_name, None):
            raise HTTPException(404, "There is no such adapter.")
        return "Success"


@app.post("/v1/completions")
async def complete(asked: Completion):
    if asked.model not in (None, given.model, *adapters):
        raise HTTPException(404, "There is no such model.")
    record(model=asked.model, held=len(adapters))
    network, path = adapters.get(asked.model, (base, None))
    # A prefix that is found keeps the keys and values of whatever weights first read it.
    key = asked.model, path, asked.cache_salt, *asked.prompt[:-1]
    with torch.no_grad():
        if key not in prefixes:
            prefixes[key] = network(torch.tensor([asked.prompt[:-1]]), use_cache=True).cache
        tokens, log_probs = sample(network, copy.deepcopy(prefixes[key]), asked)
    choice = {
        "text": "",
        "finish_reason": "stop" if tokens[-1] in stops(asked) else "length",
        "token_ids": tokens if asked.return_token_ids else None,
        "logprobs": None if asked.logprobs is None else {"token_logprobs": log_probs},
    }
    return {"choices": [choice]}


def stops(asked):
    return [base.config.eos_token_id, *asked.stop_token_ids]


def sample(network, cache, asked):
    tokens, log_probs, random = asked.prompt[-1:], [], torch.Generator().manual_seed(asked.seed)
    own_top_k = base.generation_config.top_k if given.generation_config == "auto" else None
    while len(log_probs) < asked.max_tokens and not (log_probs and tokens[-1] in stops(asked)):
        raw = network(torch.tensor([tokens[-1:]]), cache=cache, use_cache=True).logits[0, -1]
        processed = raw / (asked.temperature or 1e-5)
        if top_k := asked.top_k or own_top_k:
            processed[processed < processed.topk(top_k).values[-1]] = -torch.inf
        tokens.append(processed.softmax(0).multinomial(1, generator=random).item())
        reported = processed if given.logprobs_mode == "processed_logprobs" else raw
        log_probs.append(reported.log_softmax(0)[tokens[-1]].item())
    return tokens[1:], log_probs


uvicorn.run(app, uds=given.uds, log_level="warning")
