"""The formula language: a fixed set of operations on named inputs. Formula text is never executed as Python code."""
