"""Prose that follows an outline, by any chat model."""
