// One path's table of kernels. This file is compiled once for each path, with that path's instructions enabled.
#include "backends/cpu/mainloop/simd/multiply.hpp"
#include "backends/cpu/mainloop/simd/pack.hpp"
#include "backends/cpu/mainloop/simd/small.hpp"
#include "backends/cpu/ops/ozaki/simd/rebuild.hpp"
#include "backends/cpu/ops/ozaki/simd/split.hpp"
#include "backends/cpu/ops/ozaki/simd/summarize.hpp"

namespace kernelc::cpu::KC_PATH {

extern constexpr Kernels kKernels{
    .lanes = kLanes,
    .tile_rows = kTileRows,
    .tile_columns = kTileColumns,
    .digit_columns = kDigitColumns,
    .widening = kWidening,
    .digit_terms = kDigitTerms,
    .pack = pack,
    .multiply = multiply,
    .multiply_small = multiply_small,
    .dot = dot,
    .store = store,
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
