# BART-base on the bundled sample, sized for two CPU cores.
steps: 72
warmup: 68
samples: 2
valid_size: 16
