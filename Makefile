# Each target installs what it needs (see scripts/setup) and builds first.
#
#   make run                  classify a few handwritten digits
#   make run MODEL=file.onnx  run your own model; ARGS="--input inputs.npz" goes to `sardonyx run`
#   make test                 the tests; ARGS goes to pytest
#   make lint                 formatting, clang-tidy, ruff, mypy and the layering of includes
#   make memcheck             the tests and damaged models, under AddressSanitizer and UBSan
#   make format               rewrite the sources in the project's format
#   make bench                time Sardonyx, ONNX Runtime and OpenVINO; ARGS goes to `python -m bench`
#   make bench-operators      time single operators beside ONNX Runtime; ARGS goes to `python -m bench.sweep`
#   make bench-bindings       time a call from each language, beside the official bindings
#   make test-models          real models against ONNX Runtime (downloads about 8 GB)
#   make test-gpu             the operators' and the CUDA back end's tests, on a GPU
#   make bench-gpu            time Sardonyx and torch.compile on a GPU
#   make test-clients         unmodified clients of ONNX Runtime, on Sardonyx (needs Rust 1.92 or newer)
#   make test-torch           the `torch.compile` back end against eager PyTorch
#   make jar, make npm        the Java and Node.js packages, in BUILD/java/maven and BUILD/node
#   make test-install         `pip install .` into a new environment, and use it there
#
# For GCC: make test CXX=g++ BUILD=build/gcc

BUILD ?= build/release
VENV ?= .venv
MEMCHECK ?= build/memcheck
MEMCHECK_ISA ?= $(if $(filter x86_64,$(shell uname -m)),AVX2)

BIN := $(abspath $(VENV))/bin
PYTHON := PYTHONPATH=$(abspath $(BUILD))/python $(BIN)/python
SANITIZED_PYTHON := PYTHONPATH=$(abspath $(MEMCHECK))/python:tests scripts/sanitized $(BIN)/python
CXX_FILES = $(shell find bench bindings cli examples include src tests -name node_modules -prune -o \
	\( -name '*.cc' -o -name '*.h' -o -name '*.cuh' \) -print)

export CMAKE_CXX_COMPILER_LAUNCHER := ccache
# ONNX Runtime, which the tests compare against, otherwise reports its use to its makers.
export ORT_DISABLE_TELEMETRY := 1

.PHONY: build bindings run test test-models test-gpu bench-gpu test-clients test-torch jar npm test-install lint memcheck format bench bench-training bench-bindings bench-operators clean
.DELETE_ON_ERROR:

build: $(BUILD)/build.ninja
	cmake --build $(BUILD)

# The Java and Node.js bindings need their toolchains, and the CUDA back end NVIDIA's wheels, so `make run` leaves them out.
bindings: $(BUILD)/bindings.done
	cmake --build $(BUILD)

run: build
ifdef MODEL
	@$(BUILD)/sardonyx run "$(MODEL)" $(ARGS)
else
	@$(PYTHON) examples/digits/classify.py
endif

test: bindings
	cmake --build $(BUILD) --target sardonyx_tests
	ctest --test-dir $(BUILD) --output-on-failure
	$(PYTHON) -m pytest --numprocesses auto --dist loadgroup $(ARGS)
	$(if $(ARGS),,$(PYTHON) scripts/test_other_isas.py)

test-models: $(VENV)/models.done build
	$(PYTHON) -m pytest tests/models $(ARGS)

ON_GPU = $(PYTHON) -m pytest --provider CUDAExecutionProvider

test-gpu: $(VENV)/bench.done bindings
	$(ON_GPU) tests/cuda tests/onnx -m 'not alone' --numprocesses auto --maxprocesses 16 $(ARGS)
	$(ON_GPU) tests/cuda -m alone

bench-gpu: $(VENV)/bench.done bindings
	$(PYTHON) -m bench.gpu $(ARGS)

test-torch: $(VENV)/torch.done build
	$(PYTHON) -m pytest tests/torch $(ARGS)

# optimum needs an older transformers than the benchmark's models do, so the clients have their own environment.
test-clients: bindings
	@scripts/setup clients $(BUILD)/clients
	PYTHONPATH=$(abspath $(BUILD))/python $(BUILD)/clients/bin/python -m pytest tests/clients --capture=no $(ARGS)

jar: bindings
	mvn -B -q package -f bindings/java/pom.xml -Dsardonyx.build=$(abspath $(BUILD))

npm: bindings
	cd $(BUILD)/node && npm pack

test-install: $(VENV)/build.done
	scripts/test-install

lint: $(VENV)/lint.done $(BUILD)/bindings.done
	@echo "clang-format"; clang-format-19 --dry-run -Werror $(CXX_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python scripts/check_layers.py
	$(BIN)/python scripts/tidy.py $(BUILD)

memcheck: $(VENV)/memcheck.done
	cmake -S . -B $(MEMCHECK) -G Ninja -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_C_COMPILER=clang-19 -DSARDONYX_SANITIZE=ON \
		-DSARDONYX_ONLY_ISA=$(MEMCHECK_ISA) -DSARDONYX_PYTHON=ON -DSARDONYX_TESTS=ON -DPython_EXECUTABLE=$(BIN)/python
	cmake --build $(MEMCHECK) --target _core sardonyx_cli sardonyx_tests
	UBSAN_OPTIONS=halt_on_error=1 $(MEMCHECK)/tests/sardonyx_tests --gtest_brief=1
	$(SANITIZED_PYTHON) -m pytest --numprocesses auto --capture=sys tests/api tests/onnx tests/passes tests/python tests/training $(ARGS)
	$(SANITIZED_PYTHON) -m support.damage --count 20000

format: $(VENV)/lint.done
	@clang-format-19 -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: $(VENV)/bench.done build
	$(PYTHON) -m bench --markdown $(BUILD)/bench.md --json $(BUILD)/bench.json $(ARGS)
	$(if $(ARGS),,$(MAKE) bench-operators ARGS="--below 1")

bench-bindings: $(VENV)/bench.done bindings
	PYTHONPATH=$(abspath $(BUILD))/python:.:tests $(BIN)/python tests/clients/timing/time_bindings.py $(ARGS)

bench-operators: $(VENV)/bench.done build
	$(PYTHON) -m bench.sweep --markdown $(BUILD)/operators.md $(ARGS)

bench-training: $(VENV)/bench.done build
	$(PYTHON) -m bench.training $(ARGS)

clean:
	rm -rf build

$(VENV)/%.done: pyproject.toml scripts/setup
	@scripts/setup $* $(VENV)
	@touch $@

$(BUILD)/build.ninja: | $(VENV)/build.done
	cmake -S . -B $(BUILD) -G Ninja -DSARDONYX_PYTHON=ON -DSARDONYX_TESTS=ON -DPython_EXECUTABLE=$(BIN)/python

$(BUILD)/bindings.done: $(VENV)/test.done bindings/node/package-lock.json | $(BUILD)/build.ninja
	cd bindings/node && npm ci --ignore-scripts --no-audit --no-fund
	cmake $(BUILD) -DSARDONYX_JAVA=ON -DSARDONYX_NODE=ON -DSARDONYX_CUDA=ON
	@touch $@
