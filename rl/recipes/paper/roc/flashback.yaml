# Han et al. 2022: a mask for each argument of an event.
extends: paper/roc/vanilla
mask_unit: argument
pretraining.tasks: autoregressive
