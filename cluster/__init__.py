"""Starting or joining Ray, fitting a job to it, mapping work over it, and storage."""
