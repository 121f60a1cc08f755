"""The site runner: it answers a registry's tasks on a cohort that never leaves this machine. It imports no Django."""
