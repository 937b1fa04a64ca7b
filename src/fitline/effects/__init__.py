"""Absorbed effects: the regression of every column on the dummies of some factors, without making those dummies.

With D the dummies and Z the columns, one pass gives Z'Z, the sums by level D'Z, and the weights of pairs of levels D'D.
The effects A solve D'D A = D'Z, and the *within* moments are Z'Z − A'D'Z. Weights are left out of this notation.
"""
