"""BPOT and GraphPlan over HTTP: two Ray Serve deployments behind one FastAPI ingress."""
