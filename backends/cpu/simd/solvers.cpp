// One path's table of the loops of reductions and exact sums.
#include "backends/cpu/ops/core/simd/folds.hpp"
#include "backends/cpu/ops/core/simd/short_dots.hpp"

namespace kernelc::cpu::KC_PATH {

extern constexpr SolverKernels kSolverKernels{
    .f64 = {fold<double>, fold_down<double>},
    .f32 = {fold<float>, fold_down<float>},
    .peel = peel,
    .split_products = split_products,
    .round_short_dots = round_short_dots,
};

}  // namespace kernelc::cpu::KC_PATH
