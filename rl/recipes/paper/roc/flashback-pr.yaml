# Flashback with both pretraining and the story reward.
extends: paper/roc/flashback-rl
pretraining.first: true
