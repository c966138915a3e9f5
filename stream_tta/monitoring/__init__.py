"""What machines watch: metrics, health checks, and the checks of `doctor`."""
