# pip builds the package, through build_hook.py; make only distributes it.
EXTRA_DIST += pyproject.toml docs/python.md \
	python/benchmark.py \
	python/build_hook.py \
	python/digits.py \
	python/isodrop/__init__.py \
	python/isodrop/_call.py \
	python/isodrop/_keys.py \
	python/isodrop/_libraries.py \
	python/isodrop/_native.pyi \
	python/isodrop/_operations.py \
	python/isodrop/py.typed \
	python/isodrop/torch/__init__.py \
	python/isodrop/torch/_autograd.py \
	python/isodrop/torch/_keys.py \
	python/isodrop/torch/functional.py \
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
