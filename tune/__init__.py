"""Sweeps on Ray Tune, which search for a run's best settings or for a GraphPlan's best λ."""
