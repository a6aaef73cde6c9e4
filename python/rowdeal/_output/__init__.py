"""What an output is called, how it is staged and published, and what is recorded about it."""
