"""A fair sample of a pipeline's recent frames, for a person to label."""
