# Sparse products and sparse attention.
tests() { python_tests tests 150 -k "$(selection every_entry_of_a_pattern) and not _cuda.py" "$kit"/tests/ops/sparse/test_sparse*.py; }
acceptance() { acceptance_tests 70 no_edges test_sparse.py; }
sanitizer() { sanitize_acceptance 50 test_sparse.py 'edge_bias or heads_on'; }

benchmarks() {
  [[ -d $KERNELC_SHARED_DIR/data/graphs ]] || { skip benchmarks "the kit was packed without the graphs" && return; }
  race_pytorch 150 gpu_sparse.py "$KERNELC_SHARED_DIR/data/graphs"
}
