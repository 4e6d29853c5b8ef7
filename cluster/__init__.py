"""Starting or joining Ray, placing a job on it, mapping work over it, and storage."""
