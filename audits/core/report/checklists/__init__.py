"""Five published reporting checklists, completed from a study's plan, registration and results."""
