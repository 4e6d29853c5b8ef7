# A plan of events, with no order.
extends: paper/wp/vanilla
plan: events
