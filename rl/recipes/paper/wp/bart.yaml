# The story written straight from its input.
extends: paper/wp/vanilla
plan: none
