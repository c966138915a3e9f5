"""Scenario files: sensors that degrade over simulated time."""
