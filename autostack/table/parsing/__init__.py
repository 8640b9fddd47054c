"""Single cells as people write them: numbers, units, dates and words."""
