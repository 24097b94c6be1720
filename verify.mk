# Checks the `fit` fixtures on an accelerator against their CPU traces. See CONTRIBUTING.md.
#
#   make verify-gpu [VERIFY_FLAGS="--backend jax"]
#   make verify-tpu [VERIFY_FLAGS="--tpu NAME"]
#   make verify-pack [PACK_PYTHON=3.12]   one file that runs the check where there is no network

VERIFY_FIXTURES := tests/verify/fixtures/right/fit
VERIFY_WRONG := tests/verify/fixtures/wrong_scale.py
VERIFY_TRACES ?= build/traces

PACK_PYTHON ?= 3.12
PACK ?= build/verify-pack.pyz

.PHONY: verify-pack verify-traces verify-cpu verify-gpu verify-tpu

# Needs TensorFlow 2.8. Where that cannot be installed, copy this folder in from another machine.
verify-traces: | $(VERIFY_TRACES)
$(VERIFY_TRACES): | install
	rm -rf $@.partial && mkdir -p $@.partial
	$(BIN)/precision-lint verify $(VERIFY_FIXTURES) --record $@.partial
	mv $@.partial $@

verify-pack: install-dev | $(VERIFY_TRACES)
	$(BIN)/python tests/verify/pack/build.py $(PACK) --traces $(VERIFY_TRACES) \
		--python-version $(PACK_PYTHON) $(PACK_FLAGS)
	@echo "On the other machine, run: python3 $(notdir $(PACK))"

verify-tpu: VERIFY_FLAGS ?= --backend jax
verify-cpu verify-gpu verify-tpu: verify-%: install | $(VERIFY_TRACES)
	$(BIN)/precision-lint verify $(VERIFY_FIXTURES) --against $(VERIFY_TRACES) \
		--device $* $(VERIFY_FLAGS) --html $(VERIFY_TRACES)/$*.html
	@echo "A wrong migration must be reported as different:"
	$(BIN)/precision-lint verify $(VERIFY_WRONG) --against $(VERIFY_TRACES)/fixed+dense.trace \
		--target keras3 --device $* $(VERIFY_FLAGS) -- dense; test $$? -eq 1
