"""Tiny models of the families that people train, from an RL step to `transformers`' own logits."""

import peft
import pytest
import torch
import transformers

import analepsis as api
from planners.constraints import Span
from planners.models.backbones import positions
from planners.scoring import score
from planners.sequences import Output
from rl.runs.folder import Run
from rl.trainer.logger import read_lines

TEXT = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 4096}
TEXT |= {"initializer_range": 0.1}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
VISION |= {"num_attention_heads": 2, "image_size": 28, "patch_size": 14}
WINDOWS = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    "Llama": lambda text: transformers.LlamaConfig(**text),
    "Qwen3": lambda text: transformers.Qwen3Config(**text),
    "Qwen3-MoE": lambda text: transformers.Qwen3MoeConfig(
        **text, num_experts=4, num_experts_per_tok=2, moe_intermediate_size=16
    ),
    "Gemma 3": lambda text: transformers.Gemma3Config(
        text_config=text | WINDOWS, vision_config=VISION, mm_tokens_per_image=4
    ),
}


def vowels(completions, **_):
    return [float(sum(map(text.count, "aeiou"))) for text in completions]


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, chat_folder, tmp_path_factory):
    tokenizer = transformers.AutoTokenizer.from_pretrained(chat_folder)
    own = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    config, folder = FAMILIES[request.param](TEXT | own), tmp_path_factory.mktemp("family")
    transformers.AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-4), ("bf16", 0.05)])
@pytest.mark.parametrize("rank", [0, 4])
def test_a_step_is_taken_and_agrees_with_transformers(
    folder, quick_chat, tmp_path, rank, precision, error
):
    settings = quick_chat | {"model": folder, "rewards": [vowels], "learning_rate": 0.01}
    run = Run(api.train(out=tmp_path / "run", precision=precision, lora={"rank": rank}, **settings))
    lines = read_lines(run.metrics)
    assert all(line["policy/ratio_error"] < error and line["gradient_norm"] > 0 for line in lines)
    assert lines[0]["policy/kl"] < error < 10 * lines[1]["policy/kl"] or precision == "bf16"

    ours = api.load(run.model, precision="fp32")
    network, saved = ours.model.story_model, run.model / "story"
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder if rank else saved).float()
    theirs = peft.PeftModel.from_pretrained(theirs, saved) if rank else theirs
    tokens = torch.arange(10, 30)
    output = Output.given(tokens[:5].tolist(), [Span(29, 0, tokens[5:-1].tolist())])
    expected = -theirs(tokens[None]).logits[0, 4:-1].log_softmax(1).gather(1, tokens[5:, None])
    torch.testing.assert_close(score(network, [output]).losses, expected[:, 0], atol=1e-4, rtol=0)

    asked = ours.model.format.vocabulary.tokenizer.apply_chat_template(
        [{"role": "user", "content": "Go."}], add_generation_prompt=True, return_tensors="pt"
    )
    greedy = theirs.generate(**asked, max_new_tokens=8, do_sample=False)[0, -8:]
    text = ours.model.format.vocabulary.tokenizer.decode(greedy, skip_special_tokens=True)
    assert (
        ours.write("Go.", story_temperature=0, max_tokens=8).text == text.rstrip("\ufffd").strip()
    )
    assert positions(network) == 4096
    assert not [
        name for name, _ in network.named_parameters() if "vision" in name and "lora" in name
    ]
