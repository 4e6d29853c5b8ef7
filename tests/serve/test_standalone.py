"""A chat model's export writes with no Analepsis, as its card says, and still opens here."""

import re
import shutil
from contextlib import chdir

import pytest
import transformers

import analepsis as api
from benchmarks.ollama import serving
from planners.models.manifest import BUNDLED, Manifest
from serve.exporting import export_model
from serve.model_card import EVENTS
from serve.publishing import files_to_push, model_files
from stories.alignment import load_aligner
from stories.sentences import split
from stories.story import Story

STARTER = BUNDLED / "starter-prose"


@pytest.fixture(scope="module")
def adapted(quick_chat, tmp_path_factory):
    out = tmp_path_factory.mktemp("adapted") / "run"
    return api.train(out=out, rewards=["diversity"], lora={"rank": 2}, **quick_chat)


def test_an_export_is_a_plain_model_that_is_also_ours(analepsis, adapted, quick_chat, tmp_path):
    out = tmp_path / "out"
    assert analepsis("export", adapted, "--out", out).status == 0
    network = transformers.AutoModelForCausalLM.from_pretrained(out)
    assert not hasattr(network, "peft_config") and network.generation_config.max_new_tokens > 500
    assert transformers.AutoTokenizer.from_pretrained(out).chat_template
    how = {"temperature": 0, "max_tokens": 8}
    assert api.load(out).write("A dog.", **how) == api.load(adapted).write("A dog.", **how)
    assert files_to_push(out, "ann/tales").keys() == {each.name for each in out.iterdir()}

    assert analepsis("export", out, "--out", tmp_path / "half", "--half").status == 0
    assert {p.name for p in (tmp_path / "half").iterdir()} == {p.name for p in out.iterdir()}
    settings = quick_chat | {"model": None, "init": out, "rewards": ["diversity"]}
    assert Manifest.read(api.train(out=tmp_path / "again", **settings) / "model").metrics["step"]


def test_the_adapter_can_be_kept(analepsis, adapted, tmp_path):
    assert analepsis("export", adapted, "--adapter", "--out", tmp_path / "out").status == 0
    assert (tmp_path / "out" / "story" / "adapter_config.json").is_file()
    assert not (tmp_path / "out" / "Modelfile").exists()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    out = tmp_path_factory.mktemp("exported") / "writer"
    export_model(STARTER, Manifest.read(STARTER), out, merged=True, half=False)
    return out


def begins_the_outline(text):
    story = Story(sentences=split(text), verbatim=text, outline=list(EVENTS))
    return len(text.split()) > 50 and max(load_aligner().align([story])[0].delivered) > 0.5


@pytest.mark.slow
def test_the_card_s_program_writes_the_story(exported, capsys):
    program = re.search(r"```python\n(.*?)```", (exported / "README.md").read_text(), re.DOTALL)[1]
    assert "analepsis" not in program
    program = program.replace("prompt}])", "prompt}], max_new_tokens=120)")
    transformers.set_seed(0)
    with chdir(exported.parent):
        exec(program)
    assert begins_the_outline(capsys.readouterr().out.strip())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ollama"), reason="needs Ollama")
def test_ollama_reads_the_same_prompt_and_writes_the_story(exported):
    prompt = re.search(r'"""(.*?)"""', (exported / "README.md").read_text(), re.DOTALL)[1]
    turns = [{"role": "user", "content": prompt}]
    talk = [{"role": "system", "content": "Be brief."}, *turns]
    talk += [{"role": "assistant", "content": "Terry slept."}, *turns]
    tokenizer = transformers.AutoTokenizer.from_pretrained(exported)
    with serving(exported, "writer", {}) as client:
        for messages, options in (
            (talk, {"num_predict": 1}),
            (turns, {"seed": 0, "num_predict": 120}),
        ):
            asked = {"model": "writer", "messages": messages, "stream": False, "options": options}
            answer = client.post("/api/chat", json=asked).raise_for_status().json()
            ours = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
            assert answer["prompt_eval_count"] == len(ours["input_ids"])
    assert begins_the_outline(answer["message"]["content"])


def test_a_push_replaces_no_file_that_is_not_the_model_s():
    theirs = ["models/v1/model.safetensors", "model-q4/model.safetensors", "tokenizer_notes/a.md"]
    assert model_files([*theirs, "config.json", "story/config.json"]) == ["story/config.json"]
    assert model_files([*theirs, "config.json", "Modelfile"]) == ["config.json", "Modelfile"]
