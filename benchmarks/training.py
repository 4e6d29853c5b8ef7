"""Whole steps of `analepsis train` against a plain loop, and where a step's time goes."""

import gc
import importlib.util
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.materials import Materials, write_corpus
from benchmarks.measuring import Result, flops, peak_memory, result, seconds
from benchmarks.plain_loop import PlainLoop
from rl.api import train as train_bpot
from rl.rollout.group import Job
from rl.rollout.worker import POLICY, RolloutWorker
from rl.runs.folder import Run
from rl.tasks.stories import StoryTask
from rl.trainer.epochs import Epochs
from rl.trainer.logger import read_lines
from stories.corpus import Corpus

BATCH, WARM_UP = 10, 2
SETTINGS = {
    "objective": "weighted",
    "batch_size": BATCH,
    "generated_share": 1,
    "learning_rate": 1e-6,  # So that the sketches stay as long as they were.
    "flashback_share": 0,
    "reveal": 0,
    "valid_size": 1,
}


def train(materials: Materials) -> Result:
    """Through Ray where it is installed. Both sides take the same batches, one run a step."""
    has_ray, steps = importlib.util.find_spec("ray") is not None, WARM_UP + materials.runs
    with tempfile.TemporaryDirectory() as name:
        stories = materials.stories[: len(materials.stories) // 2]
        data, run = write_corpus(Path(name, "stories"), stories), Run(Path(name, "run"))
        with peak_memory() as memory:
            train_bpot(
                data, run.folder, init=materials.model_folder, steps=steps, ray=has_ray, **SETTINGS
            )
        lines, config = read_lines(run.metrics)[WARM_UP:], run.config()
        stories = Corpus(run.data).train
    gc.collect()
    step, waiting, sending = (
        median(line[f"time/{k}"] for line in lines) for k in ("step", "rollouts", "sending")
    )

    model = materials.model()
    actor = RolloutWorker(materials.model(), config, materials.device, "auto")
    task = StoryTask(
        model, config, Epochs(list(filter(model.format.can_learn, stories)), config.seed)
    )
    weights = dict(model.named_parameters())
    loop = PlainLoop(model, config, materials.dtype)
    loading, decoding, plain, work = [], [], [], []
    for number in range(1, steps + 1):
        decode = partial(actor.start, Job("sample", task.groups(number)))
        loading.append(seconds(partial(actor.update_weights, POLICY, 0, weights)))
        decoding.append(seconds(decode))
        batch = decode()()
        plain.append(seconds(partial(loop.step, batch)))
        sketches = [model.format.sketch_output(group.draft) for group in batch]
        told = [model.format.story_output(group.prompt, group.samples[0].plan) for group in batch]
        work.append(3 * (flops(model.sketch_model, sketches) + flops(model.story_model, told)))

    peak = materials.peak_flops
    return result(
        "stories/s",
        BATCH / step,
        BATCH / median(plain[WARM_UP:]),
        seconds=step,
        sending=sending,
        waiting_for_actor=waiting - sending,
        actor_loading=median(loading[WARM_UP:]),
        actor_decoding=median(decoding[WARM_UP:]),
        learning=step - waiting,
        share_of_peak=median(work[WARM_UP:]) / (step - waiting) / peak,
        peak_gflops=peak / 1e9,
        peak_gb=memory(),
    )
