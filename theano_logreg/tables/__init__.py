"""Read a delimited text file as people really save or type it."""

from .read import read_table

__all__ = ["read_table"]
