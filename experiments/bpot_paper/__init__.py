"""BPOT's Tables 2 and 5, and guided against unguided sketches."""
