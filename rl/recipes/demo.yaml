# BART-base on the bundled sample, sized for two CPU cores.
steps: 40
warmup: 38
samples: 2
learning_rate: 0.00015
flashback_share: 0.6
dropout: false  # One pass over the data has nothing to overfit.
generated_share: 0  # So that the warm-up never waits for an actor.
valid_size: 4
