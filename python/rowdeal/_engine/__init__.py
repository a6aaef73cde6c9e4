"""Plans a job as tasks, and runs them on the core.

`counting` learns the size of each column, `plan` picks a strategy for it within the `budget`, and
`moving` turns that into `tasks`, which the `runner` spreads over threads.
"""
