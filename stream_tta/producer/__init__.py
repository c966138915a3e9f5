"""What writes to the frames and labels topics: a replay, or an operator."""
