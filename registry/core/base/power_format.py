"""Formatting of statistical power, for preflight pages, findings, reports and the command line."""

import math


def format_power(power: float) -> str:
    """Format `power` as a percentage, rounded down so that 79.6% is never displayed as the 80% target."""
    return "> 99%" if power >= 0.995 else f"{math.floor(round(power * 100, 9))}%"
