// One path's table of the residue ops' loops.
#include "backends/cpu/ops/ozaki/simd/product.hpp"
#include "backends/cpu/ops/ozaki/simd/rebuild.hpp"
#include "backends/cpu/ops/ozaki/simd/split.hpp"
#include "backends/cpu/ops/ozaki/simd/summarize.hpp"

namespace kernelc::cpu::KC_PATH {

extern constexpr DigitKernels kDigitKernels{
    .tile_rows = kTileRows,
    .digit_columns = kDigitColumns,
    .widening = kWidening,
    .digit_terms = kDigitTerms,
    .find_extremes = find_extremes,
    .add_magnitudes = add_magnitudes,
    .split = split,
    .widen = kWidening > 1 ? widen : nullptr,
    .multiply_digits = multiply_digits,
    .reduce = reduce,
    .encode_guard = encode_guard,
    .rebuild = rebuild,
};

}  // namespace kernelc::cpu::KC_PATH
