"""The sketch that a request's order, flashbacks, length and pinned events describe."""

from basics.errors import UserError
from planners.request import MAX_LENGTH, BpotOptions
from stories.story import Order, Sketch


def requested_sketch(options: BpotOptions, length: int | None, usual_length: int) -> Sketch:
    """Without an order or a length, it is as long as the pinned events, or else as usual."""
    pins = options.events or []
    order = _requested_order(options, length, len(pins) or usual_length)
    if len(pins) > len(order) + 1:
        raise UserError(f"There are {len(pins)} events for {len(order) + 1} sentences.", "events")
    return Sketch(events=pins + [None] * (len(order) + 1 - len(pins)), order=order)


def _requested_order(options: BpotOptions, length: int | None, usual_length: int) -> list[Order]:
    order, flashbacks, last = options.order, options.flashbacks or [], length or MAX_LENGTH
    if order is not None:
        if flashbacks:
            raise UserError("Give either the order or the flashbacks, not both.", "flashbacks")
        if length not in (None, len(order) + 1):
            made = f"{len(order)} order labels make {len(order) + 1} sentences"
            raise UserError(f"{made}, not length {length}.", "length")
        return order
    for number in flashbacks:
        # The first sentence has nothing before it to go back from.
        if not 2 <= number <= last:
            problem = f"A flashback's sentence must be from 2 to {last}, not {number}."
            raise UserError(problem, "flashbacks")
    length = length or max([usual_length, *flashbacks])
    return ["after" if number in flashbacks else "before" for number in range(2, length + 1)]
