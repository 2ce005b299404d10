"""`check_gradient`: call a learner's function, judge it, and name its mistakes."""
