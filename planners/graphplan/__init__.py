"""GraphPlan (Chen et al. 2021): plan a story by walking an event graph learned from a corpus."""
