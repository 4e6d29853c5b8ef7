"""The comparisons of GraphPlan's sections 5.3 to 5.6."""
