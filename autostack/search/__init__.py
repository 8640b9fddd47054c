"""The search: what to try next, when to stop, and what to deliver."""
