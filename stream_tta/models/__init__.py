"""Networks: building and loading them, their blocks and norm layers, and bundles."""
