// One path's table of the loops that memory limits.
#include "backends/cpu/ops/core/simd/folds.hpp"
#include "backends/cpu/simd/bandwidth_bound.hpp"

namespace kernelc::cpu::KC_PATH {

extern constexpr SolverKernels kSolverKernels{
    .f64 = {weigh_rows<double>, fold<double>, fold_down<double>},
    .f32 = {weigh_rows<float>, fold<float>, fold_down<float>},
    .stream = stream_bytes,
    .fence = finish_streams,
    .peel = peel,
    .split_products = split_products,
    .multiply_along_k = multiply_along_k,
    .multiply_along_rows = multiply_along_rows,
};

}  // namespace kernelc::cpu::KC_PATH
