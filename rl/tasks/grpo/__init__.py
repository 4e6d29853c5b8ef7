"""`objective=grpo`: the planner and the writer both learn from rewards on the written stories."""
