"""On the same samples and rewards, our loss and gradient are those of TRL's `GRPOTrainer`."""

import datasets
import pytest
import torch
import transformers
import trl

from planners.models.manifest import PLAIN, Manifest
from planners.writer import Writer
from rl.credit import with_credit
from rl.rewards.passed import by_name
from rl.rollout.group import Job
from stories.prompt import Prompt
from tests.rl.stages import batch_of, loss_of, make_task, worker_of

PROMPTS, SAMPLES, TEMPERATURE = ["A dog.", "Tell of the old door."], 4, 0.8


def vowels(completions, **_):
    texts = [each if isinstance(each, str) else each[0]["content"] for each in completions]
    return [float(sum(map(text.strip().count, "aeiou"))) for text in texts]


@pytest.mark.parametrize("kl", [0, 0.1])
def test_the_loss_and_the_gradient_agree(chat_folder, tmp_path, kl):
    model = Writer.load(chat_folder, Manifest(**PLAIN))
    network, tokenizer = model.story_model, model.format.vocabulary.tokenizer
    settings = {"objective": "grpo", "format": "chat", "plan": "none", "samples": SAMPLES, "kl": kl}
    settings |= by_name({"rewards": [vowels]}) | {"max_tokens": 12, "temperature": TEMPERATURE}
    task = make_task(model, [Prompt(text=text) for text in PROMPTS], settings)
    reference = {name: value.detach().clone() for name, value in model.named_parameters()}
    with torch.no_grad():  # The policy has left its reference, and ends its replies at any length.
        torch.manual_seed(0)
        for weights in network.parameters():
            weights += 0.03 * torch.randn_like(weights)
        network.model.embed_tokens.weight[:, 0] += 20
        network.lm_head.weight[tokenizer.eos_token_id, 0] = 1.1
    worker = worker_of(task)
    worker.update_weights("reference", 0, reference)
    groups = with_credit(worker.submit(Job("sample", task.groups(1), True, True))(), task.config)
    ours, metrics = loss_of(task, batch_of(task, groups))
    ours.backward()

    outputs = [sample.outputs["story"] for group in groups for sample in group.samples]
    replies = [output.tokens[: output.actions] for output in outputs]
    assert len(set(map(len, replies))) > 2
    sampled = {
        "prompt_ids": [o.source for o in outputs],
        "completion_ids": replies,
        "logprobs": None,
    }
    peer = transformers.AutoModelForCausalLM.from_pretrained(chat_folder)
    peer.load_state_dict(network.state_dict())
    rows = [
        {"prompt": [{"role": "user", "content": g.prompt.text}]} for g in groups for _ in g.samples
    ]
    arguments = trl.GRPOConfig(
        tmp_path, per_device_train_batch_size=len(rows), num_generations=SAMPLES, beta=kl,
        temperature=TEMPERATURE, loss_type="dapo", scale_rewards="none", use_cpu=True, bf16=False,
        use_bias_correction_kl=False, gradient_checkpointing=False, report_to="none",
    )  # fmt: skip
    trainer = trl.GRPOTrainer(
        peer, vowels, arguments, datasets.Dataset.from_list(rows), processing_class=tokenizer,
        rollout_func=lambda *_: sampled,
    )  # fmt: skip
    peer.train()
    trainer.current_gradient_accumulation_steps = 1
    batch = trainer._generate_and_score_completions(rows)
    theirs = trainer.compute_loss(peer, batch)
    theirs.backward()

    assert ours.item() == pytest.approx(theirs.item(), abs=1e-4) and (
        metrics.get("policy/kl", 0) > 0.01
    ) == bool(kl)
    gradients = [{name: p.grad for name, p in each.named_parameters()} for each in (network, peer)]
    torch.testing.assert_close(*gradients, atol=2e-5, rtol=1e-3)
    assert max(each.abs().max() for each in gradients[0].values()) > 0.01
