# Vanilla after bidirectional pretraining.
extends: paper/wp/vanilla
pretraining.first: true
