"""Makes a bundle from a model and source images."""
