PYTHON ?= python3
BIN := .venv/bin
# The tests use the OpenCL driver that `make opencl` has installed, unless you name another.
ifneq ($(wildcard .venv/pocl)$(filter test-opencl% test-slow,$(MAKECMDGOALS)),)
export OCL_ICD_VENDORS ?= $(CURDIR)/.venv/pocl/etc/OpenCL/vendors
endif
# PoCL's default method takes exponential time over a kernel with many reductions.
export POCL_WORK_GROUP_METHOD ?= cbs

.PHONY: test test-slow test-emulated test-emulated-some opencl test-opencl test-opencl-some test-conformance-some test-onnx test-torch fuzz fuzz-files fuzz-modules lint docs demo bench cliffs gpu-kit decoding trees gpu-instructions

test: .venv/dev
	$(BIN)/pytest -n auto

test-slow: .venv/slow .venv/pocl .venv/sycl
	$(BIN)/pytest -m slow

test-emulated: .venv/dev
	$(BIN)/pytest -n auto tests/converters --arch sm_90a --all-converters
	$(BIN)/pytest -n auto tests/converters --arch gfx942 --all-converters

test-emulated-some: .venv/dev
	$(BIN)/pytest -n auto tests/converters --arch sm_90a --arch gfx942 --one-in 3

opencl: .venv/pocl

test-opencl: .venv/dev .venv/pocl
	$(BIN)/pytest -n auto tests/converters --arch spirv-sg16-64k-fp64 --all-converters
	$(BIN)/pytest -n auto tests/converters --arch spirv-sg32-32k-fp64 --all-converters

test-opencl-some: .venv/dev .venv/pocl
	$(BIN)/pytest -n auto tests/converters --arch spirv-sg16-64k-fp64 --arch spirv-sg32-32k-fp64 --one-in 8

test-conformance-some: .venv/dev
	$(BIN)/python -m conformance.onnx --one-in 20
	$(BIN)/python -m conformance.torch --one-in 50 --avx2 --dtype float32,float64,int64,bfloat16 --export

test-onnx: .venv/dev
	$(BIN)/python -m conformance.onnx $(ARGS)

test-torch: .venv/dev
	$(BIN)/python -m conformance.torch $(ARGS)

fuzz: .venv/dev
	$(BIN)/python -m fuzzing.graphs $(ARGS)

fuzz-files: .venv/dev
	$(BIN)/python -m fuzzing.mutations $(ARGS)

fuzz-modules: .venv/dev
	$(BIN)/python -m fuzzing.histories $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/mkdocs build

demo: .venv/dev
	$(BIN)/python examples/semantic_search.py

bench: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

cliffs: .venv/bench
	$(BIN)/python -m benchmarks.cliffs $(ARGS)

gpu-kit: .venv/dev
	$(BIN)/python -m benchmarks.gpu_kit.build $(ARGS)

decoding: .venv/decoding
	$(BIN)/python -m benchmarks.decoding $(ARGS)

trees: .venv/trees
	$(BIN)/python -m benchmarks.trees $(ARGS)

gpu-instructions: .venv/instructions
	$(BIN)/python -m benchmarks.gpu_instructions $(ARGS)

.venv/pocl: | .venv/dev
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge pocl-cpu=7.1 opencl-headers

.venv/sycl: | .venv/dev
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge dpcpp_linux-64=2025.3

# Each stamp stands for the extra of the same name being installed.
.venv/dev .venv/slow .venv/bench .venv/decoding .venv/trees .venv/instructions .venv/docs: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	$(BIN)/python -m compileall -q strop # as pip does for all but an editable package
	touch $@
