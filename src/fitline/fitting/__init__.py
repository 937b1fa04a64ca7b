"""The passes over the rows: learn the design, fold, solve, and escalate the precision when that is needed."""
