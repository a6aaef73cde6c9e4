"""The public jobs. `shuffle`, `take` and `unshuffle` each choose an order, and `job` runs it."""
