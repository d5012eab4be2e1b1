# Dense linear algebra in FP64: the normwise contract, sampling, the fallbacks, triangles, complex numbers and solves.
tests() {
  python_tests "tests, residues" 100 "$kit/tests/ops/ozaki" -k "$(selection 'each_part_is_correctly_rounded')"
  python_tests "tests, triangles and solves" 160 "$kit/tests/ops" --ignore "$kit/tests/ops/ozaki" \
    -k "$(selection 'fallback_keeps_to_the_triangle and lower-standard' 'test_triangle or complex or dense_solves')"
}

sanitizer() {
  can_sanitize || return
  local tool
  for tool in memcheck racecheck; do
    sanitize $tool "triangles and solves" 40 python3 -m pytest -q -p no:cacheprovider --basetemp="$scratch/pytest" \
      "$kit"/tests/ops/linear/test_{triangle,dense_solves}.py -k '(fallback_keeps_to_the_triangle and lower-standard) or singular_matrix'
  done
}

benchmarks() {
  race_cuda_libraries "complex products" 35 '^complex_gemm/'
  race_cuda_libraries factorisations 130 '^(lu|cholesky)/'
}
