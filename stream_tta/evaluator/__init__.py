"""The evaluator: joins predictions to labels, and keeps the error of each domain."""
