# RL from the bundled `starter-sft` on the bundled sample, sized for two CPU cores.
extends: starter
steps: 12
batch_size: 3
learning_rate: 0.0006
anchor: 0
validate_every: 12
valid_size: 11
