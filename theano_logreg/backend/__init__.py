"""How a graph is run. Nothing here defines a cost, and `model.py` reads well without it."""
