"""Simulated omics studies with optional injected flaws, and dummy data for a plan that has no data yet."""

from evaluations.core.simulation.scenario import FLAWS, Scenario
from evaluations.core.simulation.study import simulate
from evaluations.core.simulation.writer import write_study

__all__ = ["FLAWS", "Scenario", "simulate", "write_study"]
