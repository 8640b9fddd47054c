"""One self-contained HTML page per search, and the words that the terminal shares with it."""
