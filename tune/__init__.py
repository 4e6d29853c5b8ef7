"""Ray Tune sweeps over training runs, or over λ on a built GraphPlan."""
