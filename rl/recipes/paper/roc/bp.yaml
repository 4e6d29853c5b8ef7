# Vanilla after bidirectional pretraining.
extends: paper/roc/vanilla
pretraining.first: true
