"""What a sensor knows of itself without labels: how wrong it is, and what is wrong with it."""
