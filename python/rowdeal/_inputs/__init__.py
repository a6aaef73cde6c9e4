"""From what the user named to columns: which files there are, and what is in them."""
