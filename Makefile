PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
LOWEST := .venv-lowest

.PHONY: setup demo test test-services test-lowest lint docs bench screenshots

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet "uv>=0.8"

setup: $(UV)
	$(UV) sync --quiet --frozen --compile-bytecode --python .tools/bin/python
	$(BIN)/python -m compileall -q prespec registry evaluations audits

demo: setup
	$(BIN)/prespec demo $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses auto -m "not services" $(ARGS)

test-services: setup # Needs the Debian packages that .ci/run installs.
	$(BIN)/python -m tests.integration $(ARGS)

# The demo on the lowest direct versions that pyproject.toml allows, then tests of the libraries that it does not use.
LOWEST_TESTS := tests/registry/core/steps/test_onnx.py tests/prespec/test_model_export.py tests/integration/test_bucket.py \
	tests/prespec/operations/test_monitoring.py tests/registry/accounts/test_two_factor.py tests/e2e/test_embedded.py \
	tests/audits/core/report/test_pdf.py
test-lowest: $(UV) # Needs the same Debian packages as test-services.
	$(UV) venv --quiet --clear --python .tools/bin/python $(LOWEST)
	$(UV) pip install --quiet --python $(LOWEST) --resolution lowest-direct --all-extras -r pyproject.toml -e .
	env -i PATH="$$PATH" PRESPEC_HOME=$(CURDIR)/$(LOWEST)/home $(LOWEST)/bin/prespec demo --no-serve --out $(LOWEST)/demo
	$(UV) pip install --quiet --python $(LOWEST) pytest pytest-django hypothesis pypdf pypdfium2
	$(LOWEST)/bin/pytest $(LOWEST_TESTS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python -m docs.generate

bench: $(UV) # Needs R with the packages that docs/performance.md lists.
	$(UV) sync --quiet --frozen --compile-bytecode --python .tools/bin/python --group bench
	$(BIN)/python -m benchmarks $(ARGS)

screenshots: setup
	SCREENSHOTS=docs/images $(BIN)/pytest -m browser
