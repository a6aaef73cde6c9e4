"""Benchmarks of rowdeal beside its peers: `pytest benches`, or one job with `-k B_lines`.

`jobs` says what is timed, on which `inputs`, against which `peers`. `measure` runs the `commands`,
`checks` reads what they wrote, and `report` draws the table. `generate` and `numpy_path` stand
alone, and serve the tests too.
"""
