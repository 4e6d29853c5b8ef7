# BART-base on the bundled sample, sized for two CPU cores.
steps: 56
warmup: 53
samples: 2
valid_size: 16
