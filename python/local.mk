# pip builds the package, through build_hook.py; make only distributes it.
EXTRA_DIST += pyproject.toml docs/python.md \
	$(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/python/, \
		*.py native/*.[ch] src/isodrop/py.typed src/isodrop/*.pyi \
		src/isodrop/*.py src/isodrop/*/*.py src/isodrop/*/*/*.py tests/*.py tests/*/*.py \
		tests/released/*/*.py tests/released/*/*.pt* tests/released/*/results)))
