"""Training a chat model, on stories or on prompts alone."""

import asyncio
import json
import subprocess
import sys
import threading
from statistics import fmean

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

import analepsis as api
from planners.models.backbones import load_backbone, save_backbone
from rl.runs.folder import Run
from rl.runs.launch import launch
from rl.runs.options import LaunchOptions
from rl.trainer.logger import read_lines
from stories.readers import read

INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_supervised_training_teaches_a_reply_and_its_end(chat_folder, tmp_path):
    told = [{"prompt": "A dog.", "story": "The dog ran home. She found the key."}]
    settings = {"model": chat_folder, "ray": False, "steps": 40, "batch_size": 1}
    run = api.train(told, tmp_path / "run", learning_rate=0.02, **settings)
    story = api.load(run).write("A dog.", temperature=0)
    assert (story.text, story.finish_reason) == (told[0]["story"], "stop")


def test_rewards_are_called_as_trl_calls_them(quick_chat, tmp_path):
    calls = []

    def plain(prompts, completions, completion_ids, genre, **_):
        calls.append((prompts, completions, completion_ids, genre))
        return [len(ids) for ids in completion_ids]

    async def waiting(completions, scale):
        return [scale * len(reply[0]["content"]) for reply in completions]

    turns = [[{"role": "user", "content": f"Day {n}."}] for n in range(8)]
    data = [{"prompt": own, "genre": f"kind {own[0]['content']}"} for own in turns]
    rewards = [plain, *({"name": waiting, "scale": n, "log_as": f"times_{n}"} for n in (1, 3))]
    run = Run(api.train(out=tmp_path / "run", rewards=rewards, **quick_chat | {"data": data}))
    prompts, completions, ids, genres = calls[-2]
    tokenizer = transformers.AutoTokenizer.from_pretrained(quick_chat["model"])
    assert len(prompts) == 8 and all(own in turns for own in prompts)
    assert genres == [f"kind {own[0]['content']}" for own in prompts]
    replies = (
        tokenizer.decode(own, skip_special_tokens=True).rstrip("\ufffd").strip() for own in ids
    )
    assert completions == [[{"role": "assistant", "content": text}] for text in replies]
    line = read_lines(run.metrics)[-1]
    assert line["reward/times_3"] == pytest.approx(3 * line["reward/times_1"]) != 0


def test_rewards_run_at_once(quick_chat, tmp_path):
    meeting = threading.Barrier(2, timeout=20)

    def first(completions):
        return [meeting.wait()] * len(completions)

    run = Run(
        api.train(
            out=tmp_path / "run",
            rewards=[first, lambda completions: first(completions)],
            **quick_chat,
        )
    )
    assert read_lines(run.metrics)[-1]["reward/mean"] == 1


def test_the_next_step_is_sampled_while_a_slow_reward_works(quick_chat, tmp_path):
    begun = []

    async def slow(completions):
        begun.append(len(completions))
        async with asyncio.timeout(20):  # Step 1 ends only once step 2 has been sampled.
            while len(completions) == 8 and begun.count(8) < 2:
                await asyncio.sleep(0.01)
        return list(range(len(completions)))

    run = Run(api.train(out=tmp_path / "run", rewards=[slow], staleness=1, **quick_chat))
    assert [line["rollout/staleness"] for line in read_lines(run.metrics)] == [0, 1]


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("anchor=0.1", ["anchor", "real stories"]),
        ("warmup=1", ["warmup", "real stories"]),
        ("rewards=[length]", ["length", "real stories"]),
        ("rewards=[likelihood]", ["likelihood"]),
        ("objective=supervised", ["objective=supervised", "only prompts"]),
        ("objective=weighted", ["format=lines"]),
        ("plan=events", ["plan", "format=lines"]),
        ("rewards=[{name: 'json:dumps', api_key: abc}]", ["api_key", "environment"]),
    ],
)
def test_what_cannot_work_is_refused_by_name(analepsis, quick_chat, tmp_path, argument, words):
    given = [f"{key}={quick_chat[key]}" for key in ("data", "model", "ray")]
    given += ["objective=grpo"] * (not argument.startswith("objective"))
    assert analepsis("train", "--out", tmp_path / "run", *given, argument).refused(*words)


def test_a_run_resumes_exactly_and_is_measured_on_prompts(analepsis, quick_chat, tmp_path):
    settings = quick_chat | {"objective": "grpo", "lora.rank": 2, "learning_rate": 0.02}
    whole = launch(LaunchOptions("bpot", settings, out=tmp_path / "whole"))
    launch(LaunchOptions("bpot", settings, out=tmp_path / "broken", until=1))
    broken = launch(LaunchOptions("bpot", out=tmp_path / "broken", resume=True))
    ends = (
        load_file(Run(r).checkpoints.last().folder / "weights.safetensors") for r in (whole, broken)
    )
    torch.testing.assert_close(*ends, atol=0, rtol=0)

    figures = json.loads(analepsis("evaluate", whole, "--data", quick_chat["data"], "--json").out)
    assert figures["left_out"] > 10 and "distinct_2" in str(figures) and "bleu" not in str(figures)
    assert analepsis("compare", quick_chat["model"], whole).status == 0
    assert analepsis("report", whole, "--out", tmp_path / "page.html").status == 0


def test_format_lines_plans_with_a_chat_model_and_learns_from_prompts(quick_chat, quick, tmp_path):
    run = api.train(
        out=tmp_path / "sft",
        model=quick_chat["model"],
        format="lines",
        **quick | {"objective": "supervised", "steps": 1},
    )
    assert len(api.load(run).write("Ann ran.", length=2).events) == 2
    settings = {key: quick_chat[key] for key in ("data", "ray", "batch_size", "valid_size")}
    run = Run(api.train(out=tmp_path / "rl", init=run, steps=1, samples=2, **settings))
    assert "reward/faithful" in (line := read_lines(run.metrics)[0]) and "loss/story" not in line


@pytest.mark.slow
def test_on_ray_a_real_model_learns_a_reward_that_reads_a_column(offline, tmp_path):
    transformers.AutoModelForCausalLM.from_pretrained(INSTRUCT)
    tokenizer = transformers.AutoTokenizer.from_pretrained(INSTRUCT)
    rows = [{"prompt": f"Begin a story about day {n}.", "word": "Once"} for n in range(30)]
    (tmp_path / "prompts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (tmp_path / "mine.py").write_text(
        "def f(completions, word, **kwargs):\n"
        "    return [float(c.startswith(w)) for c, w in zip(completions, word)]\n"
    )
    command = [
        sys.executable,
        "-m",
        "analepsis",
        "train",
        "--data",
        "prompts.jsonl",
        "--out",
        "run",
    ]
    command += [f"model={INSTRUCT}", "lora.rank=8", "objective=grpo", "rewards=[mine:f]"]
    small = ["steps=8", "batch_size=4", "max_tokens=4", "learning_rate=0.001"]
    subprocess.run(
        [*offline, "env", "HF_HUB_OFFLINE=1", *command, *small], cwd=tmp_path, check=True
    )
    rewards = [line["reward/mine:f"] for line in read_lines(tmp_path / "run/metrics.jsonl")]
    assert fmean(rewards[-2:]) > rewards[0] + 0.3

    network = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "run/model/story")
    asked = [{"role": "user", "content": "Begin a story about a fox."}]
    read = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_tensors="pt")

    def chance():
        return network(**read).logits[0, -1].softmax(0)[tokenizer.encode("Once")[0]].item()

    with network.disable_adapter():
        before = chance()
    assert chance() > before + 0.2


def test_a_reward_may_read_a_column_that_its_batch_lacks(quick_chat, tmp_path):
    rows = [{"prompt": f"Day {n}."} | ({} if n else {"word": "rain"}) for n in range(12)]
    seen = []

    def reads(completions, word, **_):
        seen.append(set(word))
        return list(map(len, completions))

    data = {"train": rows, "valid": rows[:1]}
    api.train(out=tmp_path / "run", **quick_chat | {"data": data, "rewards": [reads]})
    assert {None} in seen


def test_a_chats_reply_is_learned_after_its_whole_history(tmp_path):
    said = ["Tell a story.", "The cat sat down.", "Make it darker.", "The cat sat in the dark."]
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(said)]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": turns}))
    assert [found.row.messages for found in read([tmp_path])] == [turns[:1], turns[:3]]


def test_weights_that_are_stored_in_fp16_are_not_rounded_to_bf16(chat_folder, tmp_path):
    network, tokenizer = load_backbone(str(chat_folder))
    save_backbone(network, tokenizer, tmp_path, half=True)
    loaded, _ = load_backbone(str(tmp_path), as_stored=True)
    assert loaded.model.layers[0].mlp.up_proj.weight.equal(
        network.model.layers[0].mlp.up_proj.weight.half().float()
    )
