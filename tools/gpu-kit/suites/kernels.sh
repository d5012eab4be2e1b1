# The tests of the CUDA kernels, which size their problems by the GPU's multiprocessors.
case $architecture in
  sm_90) tiles=(256x256 256x128 128x256 128x128 128x64) ;;
  sm_100 | sm_103 | sm_110) tiles=(256x256 128x256 128x128) ;;
  *) tiles=() ;;
esac
sampling && tiles=("${tiles[@]:0:1}")

tests() {
  local tile
  python_tests tests 200 "$kit"/tests/ops/*/test_*_cuda.py -k "$(selection \
    '(shares_out_k and bf16) or (decoding and 70-bf16) or uneven_groups and bf16 or (each_byte and softmax)')"
  native_tests "tests, FP64 and patterns" 70 cuda_kernels_test "$(selection '*LargeTiles:*Traffic.*/0' '-*/Variant.*')"
  for tile in "${tiles[@]}"; do
    KERNELC_VARIANT=$tile native_tests "tests, $tile" 15 cuda_kernels_test "$(selection '*ManyRaggedTiles*/0' '*/Variant.*')"
  done
  native_tests "tests, leaves" 90 ../lib/leaves_test "$(selection 'Leaves/0.LuGoesOn*' 'Leaves/*')"
  native_tests "tests, casts" 20 casts_test "$(selection '*ToE8m0/bf16' '*')"
  native_tests "tests, indices" 40 patterns_test "$(selection '*NoEntries' '*')"
}

acceptance() { acceptance_tests 60 'test_product' test_defaults.py test_released.py; }

sanitizer() {
  can_sanitize || return
  sanitize memcheck "full grids" 60 "$programs/cuda_kernels_test" --gtest_brief=1 \
    --gtest_filter='*BlocksStride*:*NativeFallback*:*EntriesKeep*/1'
}
