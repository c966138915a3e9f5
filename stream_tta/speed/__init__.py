"""What `bench` measures: a step, the plain way to take it, its limit, and a whole sensor."""
