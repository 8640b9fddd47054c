"""From the leading trial to a fitted model and its estimate."""
