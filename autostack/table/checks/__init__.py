"""What is looked for in a table before a search."""
