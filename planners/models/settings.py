"""The `lora` section of the configuration."""

from pydantic import Field

from basics.settings import Section


class LoraSettings(Section):
    rank: int | None = Field(None, ge=0, le=1024)
    """The rank of a LoRA adapter, which is then all that is trained; 0 trains all weights. Unset:
    that of `init`, or else 0."""
    alpha: float | None = Field(None, gt=0)
    """The adapter's output is scaled by `alpha / rank`. Unset: twice the rank."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout on the adapter's input."""
    targets: list[str] = Field([])
    """The names of the layers to adapt, as in `[q_proj, v_proj]`. Empty: every linear layer but
    the output layer, or those of attention in a mixture of experts."""
