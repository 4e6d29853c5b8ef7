"""Stories as data: records, readers, annotation and text metrics."""
