"""The dashboard and the report: one page, served live or written as a file."""
