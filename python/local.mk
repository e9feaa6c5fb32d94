# pip builds the package, through build_hook.py; make only distributes it.
EXTRA_DIST += pyproject.toml docs/python.md \
	python/benchmark.py \
	python/build_hook.py \
	python/digits.py \
	python/src/isodrop/__init__.py \
	python/src/isodrop/_call.py \
	python/src/isodrop/_keys.py \
	python/src/isodrop/_libraries.py \
	python/src/isodrop/_native.pyi \
	python/src/isodrop/_operations.py \
	python/src/isodrop/py.typed \
	python/src/isodrop/torch/__init__.py \
	python/src/isodrop/torch/_autograd.py \
	python/src/isodrop/torch/_keys.py \
	python/src/isodrop/torch/functional.py \
	python/native/dlpack_abi.h \
	python/native/module.c \
	python/tests/conftest.py \
	python/tests/reference.py \
	python/tests/support.py \
	python/tests/test_arrays.py \
	python/tests/test_compile.py \
	python/tests/test_example.py \
	python/tests/test_graphs.py \
	python/tests/test_keys.py \
	python/tests/test_operations.py \
	python/tests/test_torch.py
