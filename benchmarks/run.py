"""Print the tables of docs/performance.md. Needs the bench extra, and a quiet machine.

python benchmarks/run.py [table ...]
"""

import sys
import warnings

from cells import notebook
from descents import descend
from fits import first, large, memory, middle, real, separated, softmax
from rest import rest

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of separation, and the peers' of convergence
    tables = {
        f.__name__: f
        for f in (real, first, middle, softmax, separated, large, memory, descend, rest, notebook)
    }
    for chosen in sys.argv[1:] or tables:
        tables[chosen]()
