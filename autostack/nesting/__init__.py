"""A member's nested predictions, and a candidate's score from them."""
