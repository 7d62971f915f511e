PYTHON ?= python3
DATA ?= ../shared/data
GENERATED ?= wince
PROTO_OUT := python grpc_python mypy mypy_grpc
SLOW_TESTS := $(addprefix tests/,training web faults contracts/test_install.py contracts/test_upgrade.py gateway/test_openapi.py)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: serve test test-slow test-services lint proto bundle sheep benchmark benchmark-gpu faults kills-services

serve: .venv/base
	$(BIN)/wince serve

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(SLOW_TESTS:%=--ignore=%)

test-slow: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(SLOW_TESTS)

test-services: .venv/train
	WINCE_TEST_NO_SKIPS=1 $(BIN)/pytest --services --numprocesses 2 --dist loadfile

lint: .venv/train .tools/npm
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	.tools/npm/node_modules/.bin/prettier --log-level warn --print-width 120 --check 'api/wince_api/web/app/**/*.{js,css}'
	$(BIN)/mypy
	$(BIN)/lint-imports

proto: .venv/dev
	PATH=$(BIN):$$PATH python -m grpc_tools.protoc -Iproto $(PROTO_OUT:%=--%_out=$(GENERATED)) proto/wince/v1/*.proto

bundle: .venv/train
	$(BIN)/wince train bundle cattle $(DATA) --out model_store/cattle

sheep: .venv/train
	$(BIN)/wince train bundle sheep $(DATA) --out model_store/sheep

faults: .venv/dev
	$(BIN)/pytest tests/faults --full --capture no

kills-services: .venv/train
	$(BIN)/pytest tests/faults/test_kills.py --services --full --capture no

benchmark: .venv/train
	PYTHONPATH=tests $(BIN)/python benchmarks/speed.py $(PARTS)

benchmark-gpu: .venv/train
	PYTHONPATH=tests $(BIN)/python benchmarks/gpu.py $(FILES)

.tools/npm:
	npm install --silent --no-save --prefix $@ axe-core@4.14.1 prettier@3.10.3

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) . && touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]' && touch $@ .venv/base

.venv/train: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev,train,torchserve]' && touch $@ .venv/dev .venv/base
