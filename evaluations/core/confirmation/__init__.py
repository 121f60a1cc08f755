"""Double programming: each hypothesis's estimate is recomputed with lifelines or scikit-learn.

This package starts from the scored patient table. It selects patients, ties times, weights cases and builds design
matrices with its own code, because logic shared with the analyses would repeat their bugs. An import contract in
pyproject.toml enforces that.
"""
