"""A fit for each of many subsets of the rows: groups, and moving windows."""
