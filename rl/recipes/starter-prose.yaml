# The bundled `starter-prose`, once it is exported with --adapter --half. Those weights were
# trained with another fit of `sense`, at weight 1, so this does not rebuild them exactly.
extends: default
warmup: 358  # One pass over the stories.
steps: 382
checkpoint_every: 10
validate_every: 12
valid_size: 24
