"""Loading a pretrained model without a needless request."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def cached_first(load: Callable[..., T]) -> T:
    """Load from the local cache, and contact the Hugging Face Hub only if that fails."""
    try:
        return load(local_files_only=True)
    except OSError:
        return load(local_files_only=False)
