"""How well a model predicts rows that it has not seen, and which of several does best."""
