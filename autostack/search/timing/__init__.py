"""What fits cost, and what the budget leaves room for."""
