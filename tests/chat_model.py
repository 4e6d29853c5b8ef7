"""A random chat model that is small enough for quick tests."""

import json

import pytest
import torch
import transformers

from planners.models.backbones import load_backbone

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="session")
def chat_folder(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("chat"), load_backbone("tiny-causal")[1]
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.chat_template, tokenizer.eos_token = TEMPLATE, "<|im_end|>"
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=32, intermediate_size=64, num_hidden_layers=2,
        num_attention_heads=4, num_key_value_heads=2, initializer_range=0.2,
        max_position_embeddings=256, eos_token_id=tokenizer.eos_token_id,
    )  # fmt: skip
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def prompts_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("prompts") / "prompts.jsonl"
    rows = ({"prompt": f"Tell of day {n}.", "letter": "aeiou"[n % 5]} for n in range(20))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="session")
def quick_chat(chat_folder, prompts_file):
    settings = {"data": prompts_file, "model": chat_folder, "ray": False, "steps": 2}
    return settings | {"batch_size": 2, "samples": 4, "max_tokens": 8, "valid_size": 1}
