"""Studies on cohorts that stay at their sites: the messages, each cohort's share of a plan, and the second stage.

docs/site-runner.md describes the protocol.
"""
