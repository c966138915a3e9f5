"""Real cameras' frames, in their own order: image folders, videos, streams and arrays."""
