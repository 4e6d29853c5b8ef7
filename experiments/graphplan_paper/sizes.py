"""How large each experiment is. The paper publishes its numbers of titles, and no network size."""

from basics.settings import Section


class Schedule(Section):
    epochs: float
    batch_size: int
    learning_rate: float
    checks: int
    """How often in all to validate and to checkpoint."""


class Recurrent(Section):
    embedding: int
    width: int
    dropout: float
    schedule: Schedule


class PlansSize(Section):
    titles: int
    """Test titles, and as many validation titles to choose a temperature on."""
    least_count: int
    """A rarer phrase or title word is unknown to S2S."""
    network: Recurrent


class StoriesSize(Section):
    titles: int
    tokens: int
    """The RNN writer's vocabulary."""
    valid_stories: int
    network: Recurrent


class ChainsSize(Section):
    phrases: int
    width: int
    layers: int
    schedule: Schedule


class ClassifierSize(Section):
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    width: int
    schedule: Schedule


class ClozeSize(Section):
    seeds: int = 3
    held_out: float = 0.2
    """The share of Story Cloze's validation set that chooses the classifier's checkpoint."""
    masked_lm: ChainsSize
    classifier: ClassifierSize


class Size(Section):
    plans: PlansSize
    stories: StoriesSize
    cloze: ClozeSize


def _schedule(epochs: float, batch_size: int, learning_rate: float, checks: int) -> Schedule:
    return Schedule(
        epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, checks=checks
    )


def _recurrent(embedding: int, width: int, dropout: float, schedule: Schedule) -> Recurrent:
    return Recurrent(embedding=embedding, width=width, dropout=dropout, schedule=schedule)


CPU = Size(
    plans=PlansSize(
        titles=1000, least_count=3, network=_recurrent(96, 128, 0.1, _schedule(4, 128, 5e-3, 8))
    ),
    stories=StoriesSize(
        titles=120,
        tokens=3000,
        valid_stories=256,
        network=_recurrent(96, 192, 0, _schedule(1, 32, 5e-3, 8)),
    ),
    cloze=ClozeSize(
        masked_lm=ChainsSize(phrases=2000, width=64, layers=2, schedule=_schedule(6, 256, 5e-3, 6)),
        classifier=ClassifierSize(width=64, schedule=_schedule(10, 32, 2e-3, 10)),
    ),
)
FULL = Size(
    plans=PlansSize(
        titles=1000, least_count=1, network=_recurrent(256, 512, 0.3, _schedule(30, 128, 1e-3, 30))
    ),
    stories=StoriesSize(
        titles=300,
        tokens=16000,
        valid_stories=2000,
        network=_recurrent(512, 1024, 0.3, _schedule(30, 64, 1e-3, 30)),
    ),
    cloze=ClozeSize(
        masked_lm=ChainsSize(
            phrases=8000, width=256, layers=4, schedule=_schedule(60, 256, 5e-4, 30)
        ),
        classifier=ClassifierSize(width=200, schedule=_schedule(30, 32, 1e-3, 30)),
    ),
)
SIZES = {"cpu": CPU, "full": FULL}
