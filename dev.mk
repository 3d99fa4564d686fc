# Targets that need the checkout.
.PHONY: test bench notebooks

test: $(READY) ## Run ruff, mypy, pytest and nbval
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(PY) -m pytest -q -n 2 --dist loadscope --nbval --nbval-current-env tests notebooks

bench: $(READY) ## Measure speed, memory and interval coverage. ONLY=name runs one of them
	$(PY) bench/run.py $(ONLY)

notebooks: $(READY) ## Execute the committed notebooks again, on the shipped runs
	$(PY) tests/shipped.py
