# Flashback after autoregressive pretraining.
extends: paper/roc/flashback
pretraining.first: true
