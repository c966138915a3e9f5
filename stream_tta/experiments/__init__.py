"""Producer, worker and evaluator in one process: a run, and a comparison of runs."""
