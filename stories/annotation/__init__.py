"""Events, order and phrases for stories that lack them."""

from stories.annotation.annotator import Annotator, events_of, order_of

__all__ = ["Annotator", "events_of", "order_of"]
