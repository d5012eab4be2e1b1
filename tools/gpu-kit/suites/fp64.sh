# FP64 products.
gemm_test=("$programs/gemm_test" --gtest_brief=1)
# A test's small problems would never be given these by the heuristic. An op that lacks one says so, and takes its own.
large_tiles=(256x256 128x128)

tests() {
  local tile
  native_tests tests 90 gemm_test "$(selection '-Large.*' '*')"
  for tile in "${large_tiles[@]}"; do
    KERNELC_VARIANT=$tile native_tests "tests, $tile" 25 gemm_test "$(selection '*SeveralTiles*' '*SeveralTiles*:*LongSums*')"
  done
}

acceptance() { acceptance_tests 100 'real_matrices and bcsstk02' test_fp64_gemm.py test_compile.py; }

sanitize_tile() { KERNELC_VARIANT=$2 sanitize "$1" "$2" "$3" "${gemm_test[@]}" --gtest_filter="$4"; }

sanitizer() {
  can_sanitize || return
  local tile
  for tile in "${large_tiles[@]}"; do sanitize_tile memcheck "$tile" 25 '*SeveralTiles*:*WholeTiles*'; done
  sanitize_tile racecheck "${large_tiles[0]}" 60 '*WholeTiles*'
  sanitize_tile synccheck "${large_tiles[0]}" 20 '*SeveralTiles*:*WholeTiles*'
}

benchmarks() {
  race_cuda_libraries benchmarks 115 '^(int8_main_loop|gemm)/'
  # Last, and with a cache of its own, so that the figures above are the heuristic's.
  local size=4096 tune=(--tune)
  simulated && size=48 tune=(--repeat 1)
  KERNELC_CACHE_DIR=$scratch/tuned attempt "steps and tiles" 20 "$kit/bin/kernelc" bench "$kit/examples/gemm.ir" \
    "random:${size}x$size" "random:${size}x$size" --fp64 int8 "${tune[@]}"
}
