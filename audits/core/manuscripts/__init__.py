"""The check of a manuscript: `readers` parse it, `extraction` finds its statements, and `matching` resolves them."""
