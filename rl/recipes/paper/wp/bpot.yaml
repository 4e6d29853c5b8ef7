# The whole method: OTRL after bidirectional pretraining.
extends: paper/wp/otrl
pretraining.first: true
