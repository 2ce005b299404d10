"""`python -m theano_logreg` is the same as `theano-logreg`."""

from .cli import main

raise SystemExit(main())
