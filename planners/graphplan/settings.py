"""GraphPlan's part of the configuration. The paper publishes none of these values but `topics`."""

from typing import Literal

from pydantic import Field

from basics.settings import Section

DECAY = 0.5
"""The default for λ of eq. 3, which weighs the earlier phrases of a plan."""

Start = Literal["coherent", "random"]


class PlannerSettings(Section):
    topics: int | None = Field(None, ge=1, le=10_000)
    """LDA topics, each with its graph. Unset: 500, or one for every 25 stories if that is fewer."""
    lda_iterations: int = Field(100, ge=1)
    """The number of Gibbs sampling passes in finding the topics."""
    width: int = Field(128, ge=1)
    """The size of the coherence networks' embeddings."""
    encoder: str | None = None
    """A sentence encoder, such as sentence-transformers/all-MiniLM-L6-v2, which sets a title
    against topics and phrases by its meaning, so that no title is unknown."""
    epochs: int = Field(12, ge=1)
    """The coherence networks' passes over the corpus."""
    margin: float = Field(0.3, gt=0, lt=1)
    """The margin of the coherence loss, m in eq. 1."""
    negatives: int = Field(64, ge=1)
    """How many random phrases each true phrase is compared with in that loss."""
    tau: float | None = Field(None, ge=0, le=1)
    """τ: two phrases that score below it exclude each other. Unset: 3% of true pairs do."""
    beam: int = Field(8, ge=1, le=1000)
    """The width of the beam search over a graph."""
    graphs: int = Field(3, ge=1)
    """How many of a title's best topics are searched."""
    start: Start = "coherent"
    """How a plan's first phrase is drawn: by input coherence, or at random as in the paper."""
    temperature: float = Field(0.2, ge=0)
    """The temperature of that draw, and with an encoder of the whole plan. 0 draws nothing."""


class WriterSettings(Section):
    model: str | None = None
    """A causal language model. Unset: GPT-2, or `model` if that was changed."""
    steps: int | None = Field(None, ge=0)
    """Updates to make; 0 builds the planner alone. Unset: `steps`, or enough for `epochs`."""
    mask: float = Field(0.2, ge=0, le=1)
    """The chance that a phrase of the plan is masked in training."""
    mask_all: float = Field(0.1, ge=0, le=1)
    """The chance that the whole plan is masked in training."""
