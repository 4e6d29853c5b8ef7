"""Which task a command means."""

from planners.models.manifest import Kind
from rl.tasks.graphplan import GraphPlanTask
from rl.tasks.pretraining import PretrainingTask
from rl.tasks.stories import StoryTask
from rl.trainer.task import Task

TASKS: dict[Kind, type[Task]] = {
    "bpot": StoryTask,
    "graphplan": GraphPlanTask,
    "pretrained": PretrainingTask,
}
