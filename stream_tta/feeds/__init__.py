"""What a worker offers to readers: its latest predictions, and what the dashboard shows."""
