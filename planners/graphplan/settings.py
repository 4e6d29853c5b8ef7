"""GraphPlan's part of the configuration. The paper publishes none of these values but `topics`."""

from typing import Literal

from pydantic import Field

from basics.settings import Section

DECAY = 0.5
"""λ of eq. 3."""

Start = Literal["coherent", "random"]


class PlannerSettings(Section):
    topics: int | None = Field(None, ge=1, le=10_000)
    """LDA topics, each with its graph. Unset: 500, or one for every 25 stories if that is fewer."""
    lda_iterations: int = Field(100, ge=1)
    """Gibbs sweeps."""
    width: int = Field(128, ge=1)
    """The size of the coherence networks' embeddings."""
    encoder: str | None = None
    """A sentence encoder, such as sentence-transformers/all-MiniLM-L6-v2, whose word meanings the
    embeddings start from."""
    epochs: int = Field(12, ge=1)
    """The coherence networks' passes over the corpus."""
    margin: float = Field(0.3, gt=0, lt=1)
    """m of eq. 1."""
    negatives: int = Field(64, ge=1)
    """Random phrases that each true one has to beat."""
    tau: float | None = Field(None, ge=0, le=1)
    """τ: two phrases that score below it exclude each other. Unset: 3% of true pairs do."""
    beam: int = Field(8, ge=1, le=1000)
    """The beam's width."""
    graphs: int = Field(3, ge=1)
    """How many of a title's best topics are searched."""
    start: Start = "coherent"
    """How a plan's first phrase is drawn: by input coherence, or at random as in the paper."""
    temperature: float = Field(0.2, ge=0)
    """The temperature of that draw; 0 leaves the start to the search."""


class WriterSettings(Section):
    model: str | None = None
    """A causal language model. Unset: GPT-2, or `model` if that was changed."""
    steps: int | None = Field(None, ge=0)
    """Updates to make; 0 builds the planner alone. Unset: `steps`, or enough for `epochs`."""
    mask: float = Field(0.2, ge=0, le=1)
    """The first noise: the chance that a phrase of the plan is masked."""
    mask_all: float = Field(0.1, ge=0, le=1)
    """The second noise: the chance that the whole plan is."""
