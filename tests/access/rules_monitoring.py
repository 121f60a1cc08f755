"""Access rules for the health checks and the Prometheus metrics."""

from tests.access.permission_matrix import ALL_ROLES, Rule

RULES = [Rule(url_name, "GET", ALL_ROLES) for url_name in ("health", "readiness", "metrics")]
