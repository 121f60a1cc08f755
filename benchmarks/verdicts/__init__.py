"""False-positive rates and power of the verdicts, for every metric that can be a hypothesis."""
