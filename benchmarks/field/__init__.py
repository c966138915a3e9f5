"""Live mode on every stream of real data, beside the frozen model. `make field` runs it."""
