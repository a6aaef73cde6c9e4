"""Plans a job as tasks, and runs them on the core.

`source` opens the columns, `counting` learns their sizes, `plan` picks a strategy for each within
the `budget`, and `moving` turns that into tasks, which the `runner` spreads over threads.
"""
