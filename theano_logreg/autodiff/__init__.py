"""Tools for any PyTensor expression. Nothing here knows of `Model`."""
