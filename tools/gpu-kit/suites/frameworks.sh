# The Python package and the BLAS stand-in, beside the machine's own PyTorch, CuPy and cuBLAS.
smoke=$kit/tests/frameworks

tests() {
  python_tests "tests, package" 50 "$smoke/test_package.py"
  has_packages "tests, PyTorch" torch && python_tests "tests, PyTorch" 170 "$smoke/test_pytorch.py" -k 'not allocator'
  # It takes all of the GPU's memory, which tests beside it would then lack.
  has_packages "tests, allocator" torch && alone=1 python_tests "tests, allocator" 30 "$smoke/test_pytorch.py" -k allocator
  has_packages "tests, CuPy" cupy && python_tests "tests, CuPy" 90 "$smoke/test_cupy.py"
  python_tests "tests, cuBLAS" 85 "$smoke/test_cublas.py"
}

acceptance() { has_packages acceptance torch transformers && acceptance_tests 80 means_the_same test_python.py; }
