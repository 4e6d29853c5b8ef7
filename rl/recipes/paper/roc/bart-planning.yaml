# A plan of events, with no order.
extends: paper/roc/vanilla
plan: events
