# BART-base on the bundled sample, sized for two CPU cores.
steps: 52
warmup: 49
samples: 2
generated_share: 0  # So that the warm-up never waits for an actor.
valid_size: 16
