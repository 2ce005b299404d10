"""Teaching tools that know logistic regression."""
