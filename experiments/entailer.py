"""`python -m experiments.entailer` tunes the model of entailment in `align` on the prose sample.

As published, it takes "Bo saves Ann" to follow from "Ann saves Bo". Each passage here tells its
event, and neither that event's twin nor a later event. An event and its twin are also set against
each other, both ways, so that the likelier of the two is not always the right answer.
"""

import json
import random

import peft
import torch
from safetensors.torch import save_file
from torch.nn.functional import binary_cross_entropy_with_logits

from basics.batches import batches
from stories import sample
from stories.alignment.networks import ENTAILER, TUNING, Entailer
from stories.outline import action
from stories.story import squeeze

RANK, LEARNING_RATE, BATCH = 8, 5e-4, 16

KEPT = 0.5
"""The share of the change that is kept. All of it suits the sample, and real stories less."""

Example = tuple[str, str, float]


def examples(part: str, chance: random.Random) -> list[list[Example]]:
    """The examples of one event stay together, so that a batch holds their contrast."""
    found = []
    for row in map(json.loads, (sample.PROSE / f"{part}.jsonl").read_text("utf-8").splitlines()):
        events, twins = (
            [action(e).rstrip(".") + "." for e in row[k]] for k in ("outline", "twins")
        )
        for at, passage in enumerate(map(squeeze, row["passages"])):
            other = chance.choice(events[at + 1 :] or events[:-2])
            false = [twins[at], other][: 1 + (chance.random() < 0.6)]
            found.append([(passage, events[at], 1.0), *((passage, e, 0.0) for e in false)])
            if chance.random() < 0.4:
                one, two = chance.sample([events[at], twins[at]], 2)
                found.append([(one, one, 1.0), (one, two, 0.0)])
    return found


def accuracy(entailer: Entailer, groups: list[list[Example]]) -> str:
    passages, events, labels = zip(*(each for group in groups for each in group), strict=True)
    is_told, wanted = entailer(passages, events) > 0, torch.tensor(labels) > 0
    return f"told {is_told[wanted].float().mean():.1%}, false {is_told[~wanted].float().mean():.1%}"


def main() -> None:
    torch.manual_seed(0)
    chance, entailer = random.Random(0), Entailer(ENTAILER, "cpu")
    valid, train = examples("valid", chance), examples("train", chance)
    print("before:", accuracy(entailer, valid), flush=True)
    settings = peft.LoraConfig(
        r=RANK, lora_alpha=RANK, target_modules=r".*\.(query|key|value|dense)"
    )
    network = peft.inject_adapter_in_model(settings, entailer.network.float())
    train.sort(key=lambda group: len(group[0][0]) + 40 * chance.random())
    steps = batches([each for group in train for each in group], BATCH)
    chance.shuffle(steps)
    optimiser = torch.optim.AdamW([p for p in network.parameters() if p.requires_grad])
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, len(steps), pct_start=0.05, cycle_momentum=False
    )
    for number, batch in enumerate(steps, start=1):
        passages, events, labels = map(list, zip(*batch, strict=True))
        inputs = entailer.tokenizer(passages, events, padding=True, return_tensors="pt")
        with torch.autocast("cpu", torch.bfloat16):
            log_odds = entailer.log_odds(inputs).float()
        binary_cross_entropy_with_logits(log_odds, torch.tensor(labels)).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if number % 200 == 0 or number == len(steps):
            print(f"step {number}/{len(steps)}:", accuracy(entailer, valid), flush=True)
    factors = {
        name.replace("lora_A.default.weight", "down").replace("lora_B.default.weight", "up"): value
        for name, value in network.state_dict().items()
        if "lora_" in name
    }
    factors |= {name: KEPT * value for name, value in factors.items() if name.endswith(".up")}
    save_file({name: value.half() for name, value in factors.items()}, TUNING)


if __name__ == "__main__":
    main()
