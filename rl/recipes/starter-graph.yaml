# The bundled `starter-graph`, built by `analepsis graphplan` from ROCStories.
planner.encoder: sentence-transformers/all-MiniLM-L6-v2
writer.steps: 0
