# The whole method: OTRL after bidirectional pretraining.
extends: paper/roc/otrl
pretraining.first: true
