# The bundled `starter-prose`, once it is exported with --adapter --half.
extends: default
warmup: 358  # One pass over the stories.
steps: 382
checkpoint_every: 10
validate_every: 12
valid_size: 24
