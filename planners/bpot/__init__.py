"""BPOT (Lu et al. 2023): plan a sketch of events and their order in time, then write it."""
