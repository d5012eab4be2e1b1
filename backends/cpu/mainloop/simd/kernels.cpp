// One path's table of kernels. This file is compiled once for each path, with that path's instructions enabled.
#include "backends/cpu/mainloop/simd/multiply.hpp"
#include "backends/cpu/mainloop/simd/pack.hpp"
#include "backends/cpu/mainloop/simd/small.hpp"

namespace kernelc::cpu::KC_PATH {

extern const DigitKernels kDigitKernels;

extern constexpr Kernels kKernels{
    .lanes = kLanes,
    .tile_rows = kTileRows,
    .tile_columns = kTileColumns,
    .pack = pack,
    .multiply = multiply,
    .multiply_small = multiply_small,
    .dot = dot,
    .store = store,
    .digits = &kDigitKernels,
};

}  // namespace kernelc::cpu::KC_PATH
