"""A regular package, or the `tests` that Kosh installs would be imported in its place."""
