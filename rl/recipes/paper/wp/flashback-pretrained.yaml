# Flashback after autoregressive pretraining.
extends: paper/wp/flashback
pretraining.first: true
