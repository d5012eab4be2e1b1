# Routing, dispatch and grouped products.
tests() {
  python_tests tests 120 -k "$(selection sigmoid_rule) and not _cuda.py" "$kit"/tests/ops/experts
  native_tests "tests, captures" 50 cuda_embedding_test "$(selection 'HostsCapture.*:*CapturedLayer*/0' '*')"
}
acceptance() { acceptance_tests 70 softmax_router test_experts.py; }
sanitizer() { sanitize_acceptance 50 test_experts.py expert_layer; }
benchmarks() { race_pytorch 165 gpu_experts.py; }
