"""Health checks and metrics for load balancers, container engines and Prometheus."""
