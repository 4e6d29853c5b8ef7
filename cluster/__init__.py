"""Starting or joining Ray, fitting a job to its resources, and mapping work over it."""
