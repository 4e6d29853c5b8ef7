"""Events, order and phrases for stories that lack them."""

from stories.annotation.annotator import Annotator

__all__ = ["Annotator"]
