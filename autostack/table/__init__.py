"""Tables in and out: reading files, understanding columns, and checking data before a search."""
