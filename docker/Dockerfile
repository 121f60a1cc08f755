# One image for the web process, the workers and the sweeper. Build it from the repository root:
#   docker build --file docker/Dockerfile .
FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir "uv>=0.8"
WORKDIR /source
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY prespec prespec
COPY registry registry
COPY evaluations evaluations
COPY audits audits
COPY templates templates
ENV UV_PROJECT_ENVIRONMENT=/opt/prespec
RUN uv sync --frozen --no-dev --no-editable --compile-bytecode --extra production --extra onnx

FROM python:3.11-slim-bookworm
COPY --from=build /opt/prespec /opt/prespec
# A new volume inherits the owner of its mount point.
RUN useradd --uid 10001 --create-home prespec \
    && install --directory --owner prespec --group prespec --mode 700 /data /keys /worker-keys /var/cache/numba
ENV PATH=/opt/prespec/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    PRESPEC_HOME=/data \
    PRESPEC_KEYS=/keys \
    PRESPEC_WORKER_KEYS=/worker-keys \
    NUMBA_CACHE_DIR=/var/cache/numba
USER 10001
WORKDIR /home/prespec
# Precompile the numba kernels. On a different CPU type, numba recompiles them into the same cache directory.
RUN prespec simulate warm-up && prespec rehearse warm-up --out warm-up/out && rm -r warm-up
EXPOSE 8000
CMD ["gunicorn", "--config", "python:prespec.gunicorn", "--bind", "0.0.0.0:8000"]
