# The story written straight from its input.
extends: paper/roc/vanilla
plan: none
