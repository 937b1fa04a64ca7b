"""What a model says about one column: mean predictions, their differences and their slopes."""
