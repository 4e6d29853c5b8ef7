"""What can be trained: BPOT, its pretraining, and GraphPlan's writer."""
