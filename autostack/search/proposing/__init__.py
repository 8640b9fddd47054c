"""What to try next, and which trial leads."""
