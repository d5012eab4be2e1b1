# Convolution, and whole models through torch.compile.
tests() {
  python_tests "tests, convolution" 60 -k "$(selection test_sizes_that_do_not_fit) and not _cuda.py" "$kit/tests/ops/convolution"
  has_packages "tests, PyTorch" torch && python_tests "tests, PyTorch" 45 "$kit/tests/frameworks/test_torch_compile.py"
}
acceptance() { has_packages acceptance torch transformers && acceptance_tests 130 out_of_range test_models.py; }
sanitizer() {
  has_packages sanitizer torch transformers &&
    sanitize_acceptance 25 test_models.py '(test_convolution and shape1) or (means_what and boolean)'
}
benchmarks() { has_packages benchmarks transformers && race_pytorch 220 gpu_models.py; }
