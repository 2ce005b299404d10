"""Read a delimited text file as people really save or type it."""
