"""The sketch that a caller's order, flashbacks, length and pinned events come to."""

from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from basics.errors import UserError, excerpt, explain
from planners import asking
from planners.limits import MAX_LENGTH
from stories.story import Event, Order, Sketch, parse_order

Events = Sequence[Event | Mapping[str, str] | str | None]


def wanted_sketch(
    order: Sequence[str] | str | None,
    flashbacks: Sequence[int] | None,
    length: int | None,
    events: Events | None,
    usual_length: int,
) -> Sketch:
    """Without an order or a length, it is as long as `events`, or else the usual length."""
    pins = read_events(events or ())
    labels = _wanted_order(order, flashbacks, length, len(pins) or usual_length)
    if len(pins) > len(labels) + 1:
        raise UserError(f"There are {len(pins)} events for {len(labels) + 1} sentences.", "events")
    return Sketch(events=pins + [None] * (len(labels) + 1 - len(pins)), order=labels)


def read_events(events: Events) -> list[Event | None]:
    if not isinstance(events, list | tuple) or len(events) > MAX_LENGTH:
        wanted = f"a list of at most {MAX_LENGTH}"
        raise UserError(f"The events must be {wanted}, not {excerpt(events)}.", "events")
    try:
        return [
            None if e is None else Event.parse(e) if isinstance(e, str) else Event.model_validate(e)
            for e in events
        ]
    except ValidationError as error:
        raise UserError(f"An event is not valid. {explain(error)}", "events") from error


def read_order(order: Sequence[str] | str) -> list[Order]:
    return [parse_order(label) for label in (order.split(",") if isinstance(order, str) else order)]


def _wanted_order(
    order: Sequence[str] | str | None,
    flashbacks: Sequence[int] | None,
    length: int | None,
    usual: int,
) -> list[Order]:
    if length is not None:
        asking.check_count("length", length, 1, MAX_LENGTH)
    if order is not None:
        if flashbacks:
            raise UserError("Give either the order or the flashbacks, not both.", "flashbacks")
        labels = read_order(order)
        if length not in (None, len(labels) + 1):
            made = f"{len(labels)} order labels make {len(labels) + 1} sentences"
            raise UserError(f"{made}, not length {length}.", "length")
        return labels
    last = length or MAX_LENGTH
    for number in flashbacks or ():
        # The first sentence has nothing before it to go back from.
        if not isinstance(number, int) or not 2 <= number <= last:
            problem = f"A flashback's sentence must be from 2 to {last}, not {excerpt(number)}."
            raise UserError(problem, "flashbacks")
    length = length or max([usual, *(flashbacks or ())])
    return [
        "after" if number in (flashbacks or ()) else "before" for number in range(2, length + 1)
    ]
