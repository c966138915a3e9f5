"""What each command does: one module for each, which wires the parts together from settings."""
