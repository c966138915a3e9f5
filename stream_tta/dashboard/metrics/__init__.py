"""Prometheus metrics and health checks. docs/monitoring.md lists them."""
