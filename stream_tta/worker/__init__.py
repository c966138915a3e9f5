"""The worker: a model for each sensor, and the loop that commits their answers exactly once."""
