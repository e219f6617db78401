# Everything is installed into virtual environments in this folder, from the versions in requirements/.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TOOLS := .venv-tools
ARGS ?=
AGENT_VERSION = $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' agent/__init__.py)

.PHONY: demo test slow coverage package lint e2e e2e-1.30 guest stock arm soak bench protos schema chart lock
.PHONY: version deploy release release-test release-test-arm wheel binary

demo: $(VENV)/ready
	$(BIN)/device-agent demo $(ARGS)

# More workers than cores, since most tests wait for the agent.
test: $(VENV)/ready
	$(BIN)/pytest -n 5 -m "not slow" $(ARGS)

slow: $(VENV)/ready
	$(BIN)/pytest -n 5 -m slow $(ARGS)

coverage: $(VENV)/ready
	rm -rf build/coverage
	$(BIN)/coverage run -m pytest -n 3 $(ARGS); status=$$?; $(BIN)/coverage combine -q; $(BIN)/coverage report; exit $$status

package: $(VENV)/ready
	$(BIN)/pytest tests/package $(ARGS)

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

e2e: $(VENV)/ready
	$(BIN)/pytest tests/e2e $(ARGS)

# The oldest Kubernetes that the chart's policies work on.
e2e-1.30: $(VENV)/ready
	LAB_K8S=1.30.3 $(BIN)/pytest tests/e2e/test_pods.py tests/e2e/test_restricted.py $(ARGS)

guest: $(VENV)/ready
	$(BIN)/pytest tests/guest $(ARGS)

stock: $(VENV)/ready
	$(BIN)/pytest tests/stock $(ARGS)

arm: $(VENV)/ready
	tests/arm/run $(BIN)/python $(ARGS)

release-test: $(VENV)/ready
	$(BIN)/pytest tests/release $(ARGS)

# The same with every image for every platform.
release-test-arm: $(VENV)/ready
	RELEASE=whole $(BIN)/pytest tests/release $(ARGS)

version:
	@echo $(AGENT_VERSION)

deploy:
	@packaging/deploy $(ARGS)

release:
	@packaging/release

wheel: $(TOOLS)/ready
	$(TOOLS)/bin/pip wheel -q --no-deps -w dist .

binary: $(TOOLS)/ready
	$(TOOLS)/bin/pyinstaller --noconfirm --log-level WARN packaging/device-agent.spec

$(VENV)/ready: requirements/dev.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -r requirements/dev.txt
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	touch $@

$(TOOLS)/ready: requirements/tools.txt
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install -q -r requirements/tools.txt
	touch $@

# Needs uv. Add ARGS=--upgrade to move to newer versions.
COMPILE = uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate $(ARGS) pyproject.toml
lock:
	$(COMPILE) -o requirements/runtime.txt
	$(COMPILE) -c requirements/runtime.txt --group dev -o requirements/dev.txt
	$(COMPILE) -c requirements/runtime.txt --group tools -o requirements/tools.txt

protos: $(TOOLS)/ready
	rm -rf agent/kubelet/generated && mkdir agent/kubelet/generated
	PATH="$(abspath $(TOOLS))/bin:$$PATH" python -m grpc_tools.protoc -Iprotos protos/*.proto \
		--python_betterproto2_out=agent/kubelet/generated \
		--python_betterproto2_opt=client_generation=async,server_generation=async

schema: $(VENV)/ready
	$(BIN)/python -m deploy.config_schema >config/schema.json

# Helm and kustomize cannot read the version from another file, so they get copies.
chart: $(VENV)/ready
	$(BIN)/python -m deploy.chart_files
	sed -i -E 's/^(version|appVersion): .*/\1: $(AGENT_VERSION)/' deploy/chart/Chart.yaml
	sed -i -E 's/newTag: [^}]*/newTag: $(AGENT_VERSION)/' deploy/plain/kustomization.yaml

soak: $(VENV)/ready
	SOAK=full $(BIN)/pytest tests/system/test_soak.py $(ARGS)

bench: $(VENV)/ready
	$(BIN)/python -m compileall -q agent
	$(BIN)/python -m bench $(if $(PEER),--peer $(PEER)) $(ARGS)
