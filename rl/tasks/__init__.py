"""What can be trained: a story writer, BPOT's pretraining, and GraphPlan's writer."""
