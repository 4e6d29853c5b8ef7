"""Which task a command and its settings mean."""

from planners.models.manifest import Kind
from rl.config import Config
from rl.tasks.bpot.policy_gradient import PolicyGradientTask
from rl.tasks.bpot.task import BpotTask
from rl.tasks.bpot.weighted import WeightedTask
from rl.tasks.graphplan import WriterTask
from rl.tasks.grpo.task import GrpoTask, WriterGrpoTask
from rl.tasks.pretraining import PretrainingTask
from rl.trainer.task import Task

OBJECTIVES: dict[str, type[Task]] = {
    "supervised": BpotTask,
    "weighted": WeightedTask,
    "policy_gradient": PolicyGradientTask,
    "grpo": GrpoTask,
}


def task_class(kind: Kind, config: Config) -> type[Task]:
    if kind == "bpot":
        return OBJECTIVES[config.objective]
    if kind == "graphplan":
        return WriterGrpoTask if config.objective == "grpo" else WriterTask
    return PretrainingTask
