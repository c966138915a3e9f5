"""What people look at: results and progress in the terminal."""
