"""The snapshot format, and its stores: Redis and a directory."""
