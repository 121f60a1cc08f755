# Prespec on one machine. docs/guides/operator.md describes how to start it, and the .env file in this directory.
name: prespec

x-prespec: &prespec
  image: prespec
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: [.env]
  environment:
    DATABASE_URL: postgres://prespec:${POSTGRES_PASSWORD:?Set it in .env}@postgres/prespec
    REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis
    PRESPEC_URL: ${PRESPEC_URL:?Set it in .env}
    EMAIL_URL: ${EMAIL_URL:?Set it in .env} # Without it, password reset links would be written to the log.
    PRESPEC_LOG_LEVEL: ${PRESPEC_LOG_LEVEL:-INFO}
    WEB_CONCURRENCY: ${WEB_CONCURRENCY:-2}
  depends_on:
    prepare: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *prespec
  volumes: ["data:/data", "keys:/keys:ro", "worker-keys:/worker-keys:ro"]
  # A worker finishes its job before it stops. If it is killed without SIGTERM, the job uses an attempt.
  stop_grace_period: 30m
  cpu_shares: 128 # An eighth of the default, so that pages and journal checks have priority on a busy machine.
  healthcheck:
    test: [CMD, prespec, manage, ready, --worker]
    interval: 60s
    timeout: 30s

services:
  # Also runs the operator's commands: docker compose run --rm prepare prespec doctor
  prepare:
    <<: *prespec
    build: {context: .., dockerfile: docker/Dockerfile}
    command: [prespec, manage, prepare]
    restart: "no"
    volumes: ["data:/data", "keys:/keys", "worker-keys:/worker-keys"]
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *prespec
    command: [gunicorn, --config, "python:prespec.gunicorn", --bind, "0.0.0.0:8000"]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data", "keys:/keys:ro"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 15s
      timeout: 15s
      start_period: 30s

  # Each worker runs one job at a time, and each queue has its own workers, so a short job never waits for a long one.
  short-worker:
    <<: *worker
    command: [celery, --quiet, --app, prespec.celery, worker, --queues, short, --without-mingle, --without-gossip]

  long-worker:
    <<: *worker
    command: [celery, --quiet, --app, prespec.celery, worker, --queues, long, --without-mingle, --without-gossip]
    deploy: {replicas: 2}

  sweeper:
    <<: *prespec
    command: [prespec, manage, sweep]
    volumes: ["data:/data", "keys:/keys:ro"]
    healthcheck:
      test: [CMD, prespec, manage, ready]
      interval: 60s
      timeout: 30s

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: prespec
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Connect over TCP, because the temporary server that initialises a new database listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prespec]
      interval: 5s
      retries: 20

  # Redis needs no persistence: jobs are stored in the database.
  redis:
    image: redis:7.0
    restart: unless-stopped
    # No port is published, but any user of this machine can reach a container's IP address.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep PONG]
      interval: 5s

volumes:
  data:
  keys:
  worker-keys:
  postgres:
