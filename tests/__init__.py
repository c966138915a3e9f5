"""A package, since RobustBench installs one of this name, which `make bench` would else load."""
