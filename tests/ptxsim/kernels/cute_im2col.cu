// A host program. It prints what CUTLASS would tell the driver and TMA for one convolution of rank 2: the tensor
// map, and then the operands of the load for each column of 32 windows and each tap.
//
// Its arguments are the images, and then the size, taps, stride, dilation and padding along the height and the
// width.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
// clang-format off: the other headers depend on this one.
#include <cute/tensor.hpp>
// clang-format on
#include <cute/atom/copy_traits_sm90_im2col.hpp>
#include <cutlass/conv/collective/detail.hpp>

using namespace cute;

CUresult cuTensorMapEncodeIm2col(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t* sizes,
                                 const cuuint64_t*, const int* lower, const int* upper, cuuint32_t, cuuint32_t,
                                 const cuuint32_t* steps, CUtensorMapInterleave, CUtensorMapSwizzle,
                                 CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  for (int axis = 0; axis < 2; ++axis)
    std::printf("%d %d %d %u\n", int(sizes[axis + 1]), lower[axis], upper[axis], steps[axis + 1]);
  return CUDA_SUCCESS;
}

int main(int, char** words) {
  namespace conv = cutlass::conv;
  const auto along = [&](int list) {
    return array<int, 2>{std::atoi(words[2 + list]), std::atoi(words[7 + list])};
  };
  const auto reversed = [](array<int, 2> x) { return make_tuple(x[1], x[0]); };
  const int images = std::atoi(words[1]);
  const auto [height, width] = along(0);
  const auto taps = along(1), strides = along(2), dilations = along(3), padding = along(4);
  const conv::ConvProblemShape<conv::Operator::kFprop, 2> problem(
      conv::Mode::kCrossCorrelation, array<int, 4>{images, height, width, 4}, array<int, 4>{1, taps[0], taps[1], 4},
      padding, padding, strides, dilations, 1);
  const auto x =
      make_tensor(make_gmem_ptr(static_cast<const int*>(nullptr)), make_shape(make_shape(width, height, images), 4),
                  make_stride(make_stride(4, 4 * width, 4 * width * height), _1{}));
  const auto column = make_layout(Shape<_32, _4>{}, LayoutRight{});
  const auto load = make_im2col_tma_copy(
      SM90_TMA_LOAD_IM2COL{}, x, column, shape(column), _1{},
      shape(conv::collective::detail::compute_lower_corner_whd(problem)),
      shape(conv::collective::detail::compute_upper_corner_whd(problem)), reversed(padding), reversed(padding),
      reversed(strides), shape(conv::collective::detail::compute_lower_srt(problem)), reversed(dilations));
  const auto operands = load.get_tma_tensor(shape(x));
  for (int window = 0; window < size<0>(operands); window += 32) {
    for (int tap = 0; tap < taps[0] * taps[1]; ++tap) {
      for_each(flatten(operands(window, 4 * tap)), [](int operand) { std::printf("%d ", operand); });
      std::printf("\n");
    }
  }
}
