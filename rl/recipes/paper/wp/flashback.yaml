# Han et al. 2022: a mask for each argument of an event.
extends: paper/wp/vanilla
mask_unit: argument
pretraining.tasks: autoregressive
