"""Switching dropout for one block of code."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


@contextmanager
def dropout(module: nn.Module, enabled: bool) -> Iterator[None]:
    before = module.training
    module.train(enabled)
    try:
        yield
    finally:
        module.train(before)
