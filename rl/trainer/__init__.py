"""The training step and what it needs: the engine, the optimiser, checkpoints and logs."""
