"""Resolution of each extracted statement to the registered value that it reports."""
