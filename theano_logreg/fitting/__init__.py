"""The estimator: from a table of data to the optimum of its cost, and a summary of it."""
