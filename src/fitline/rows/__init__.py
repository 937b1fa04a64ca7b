"""The rows of a source as a fit sees them: which count, with what weight, in which folds, and the passes over them."""
