"""Live mode: answers at once, for sensors that see long runs of one class. docs/live.md has why."""
