"""Tools for learning autodiff: compare, diagnose, draw, step through, derive and grade."""
