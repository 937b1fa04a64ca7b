"""What follows from an estimate: errors, tests, predictions and per-row measures."""
