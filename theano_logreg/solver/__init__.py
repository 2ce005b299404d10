"""From rows of numbers to an optimum. It sees arrays only: no tables, names or labels."""
