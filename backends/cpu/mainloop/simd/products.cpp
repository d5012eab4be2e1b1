// One path's kernels for products narrower than f64.
#include "backends/cpu/mainloop/simd/float_tile.hpp"
#include "backends/cpu/mainloop/simd/thin.hpp"

namespace kernelc::cpu::KC_PATH {

extern constexpr ProductKernels kProductKernels{
    .tile_columns = kPanelColumns,
    .widen = widen_piece,
    .pack = pack_piece,
    .multiply = multiply_floats<false>,
    .add_thin = add_thin,
    .prefers_pairs = prefers_pairs,
    .pair_rows = pair_rows,
    .pair_panels = pair_panels,
    .multiply_pairs = kHasPairs ? multiply_floats<kHasPairs> : nullptr,
};

}  // namespace kernelc::cpu::KC_PATH
