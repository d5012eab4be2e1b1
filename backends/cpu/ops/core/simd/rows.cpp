// The passes of norms and scaled outputs over a run of floats.
#include "backends/cpu/ops/core/row_kernels.hpp"
#include "backends/cpu/simd/functions.hpp"

namespace kernelc::cpu::KC_PATH {
namespace {

constexpr float kInfinity = __builtin_inff();

// Folds the run's vectors by `add`, in four chains to hide its latency. The last is filled up with `padding`.
template <class Add, class Merge>
float fold(const float* run, int64_t count, float start, float padding, const Add& add, const Merge& merge) {
  Floats chains[] = {splat(start), splat(start), splat(start), splat(start)};
  int64_t i = 0;
  for (; i + 4 * kFloatLanes <= count; i += 4 * kFloatLanes) {
    KC_UNROLL_ALL
    for (int64_t c = 0; c < 4; ++c) chains[c] = add(chains[c], load_floats(run + i + c * kFloatLanes));
  }
  for (; i + kFloatLanes <= count; i += kFloatLanes) chains[0] = add(chains[0], load_floats(run + i));
  if (i < count) {
    const Words exists = lane_numbers() < static_cast<int32_t>(count - i);
    chains[1] = add(chains[1], exists ? load_floats(run + i, count - i) : splat(padding));
  }
  return merge_lanes(merge(merge(chains[0], chains[1]), merge(chains[2], chains[3])), merge)[0];
}

template <class To, class Function>
void transform(To* to, const float* from, int64_t count, const Function& function) {
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) save_floats(to + i, function(load_floats(from + i)));
  if (i < count) save_floats(to + i, function(load_floats(from + i, count - i)), count - i);
}

constexpr auto kPlus = [](Floats a, Floats b) { return a + b; };
// It skips a NaN.
constexpr auto kHigher = [](Floats highest, Floats x) { return most(x, highest); };

// Stretches are summed in floats and their sums in a double, so that a long row is as accurate on narrow vectors.
template <class Add>
double sum(const float* run, int64_t count, float padding, const Add& add) {
  constexpr int64_t kStretch = 256 * kFloatLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kStretch)
    total += fold(run + first, lesser(kStretch, count - first), 0, padding, add, kPlus);
  return total;
}

[[gnu::flatten]] Moments measure(NormKind kind, float* run, int64_t count) {
  if (kind == NormKind::kSoftmax) {
    const float highest = fold(run, count, -kInfinity, -kInfinity, kHigher, kHigher);
    const float shift = highest == -kInfinity ? 0 : highest;
    transform(run, run, count, [=](Floats x) { return exp(x - shift); });
    return {highest, sum(run, count, 0, kPlus)};
  }
  const float mean =
      kind == NormKind::kRms ? 0 : static_cast<float>(sum(run, count, 0, kPlus)) / static_cast<float>(count);
  const auto add_square = [=](Floats so_far, Floats x) { return multiply_add(x - mean, x - mean, so_far); };
  return {mean, sum(run, count, mean, add_square)};
}

[[gnu::flatten]] void rescale(float* run, int64_t count, float center, float factor) {
  transform(run, run, count, [=](Floats x) { return (x - center) * factor; });
}

Floats finite_magnitude(Floats x) { return magnitude(x) < kInfinity ? magnitude(x) : Floats{}; }

[[gnu::flatten]] float largest_finite(const float* run, int64_t count) {
  return fold(
      run, count, 0, 0, [](Floats largest, Floats x) { return most(largest, finite_magnitude(x)); }, kHigher);
}

// A run is far too short for a float to miscount.
[[gnu::flatten]] int64_t count_finite_above(const float* run, int64_t count, float limit) {
  const auto add = [=](Floats found, Floats x) { return finite_magnitude(x) > limit ? found + 1 : found; };
  return static_cast<int64_t>(fold(run, count, 0, 0, add, kPlus));
}

template <class Fp8>
void scale_to(Fp8* data, const float* run, int64_t count, float multiplier) {
  const Floats nan = splat(__builtin_nanf(""));
  // No magnitude is below a NaN.
  const float limit = multiplier * kInfinity;
  transform(data, run, count, [=](Floats x) { return magnitude(x) < limit ? x * multiplier : nan; });
}

[[gnu::flatten]] void to_fp8(kc_element element, const float* run, int64_t count, float multiplier, uint8_t* data) {
  if (element == KC_ELEMENT_F8E4M3FN) return scale_to(reinterpret_cast<E4M3*>(data), run, count, multiplier);
  scale_to(reinterpret_cast<E5M2*>(data), run, count, multiplier);
}

template <class Fp8>
numerics::BlockScale<E8M0> mx_scale_of(const float* block, int64_t count, numerics::MxRounding rounding) {
  const auto higher_bits = [](Floats a, Floats b) { return Words(a) > Words(b) ? a : b; };
  const auto add = [=](Floats largest, Floats x) { return higher_bits(largest, magnitude(x)); };
  return numerics::mx_scale<Fp8>(numerics::bits_of(fold(block, count, 0, 0, add, higher_bits)), rounding);
}

template <int64_t Block, class Fp8, class Scale, class ScaleOf>
void scale_each_block(const float* run, int64_t count, Fp8* data, Scale* scales, int64_t scale_stride,
                      const ScaleOf& scale_of) {
  const auto scale_block = [&](int64_t first, int64_t size) {
    const numerics::BlockScale<Scale> found = scale_of(run + first, size);
    scales[first / Block * scale_stride] = found.scale;
    scale_to(data + first, run + first, size, found.multiplier);
  };
  int64_t first = 0;
  for (; first + Block <= count; first += Block) scale_block(first, Block);
  if (first < count) scale_block(first, count - first);
}

template <class Fp8>
void scale_blocks_as(const backends::ScaledOutput& how, const float* run, int64_t count, Fp8* data, void* scales,
                     int64_t scale_stride) {
  if (how.scaling == backends::Scaling::kMxfp8) {
    return scale_each_block<numerics::kMxBlock>(run, count, data, static_cast<E8M0*>(scales), scale_stride,
                                                [rounding = how.rounding](const float* block, int64_t size) {
                                                  return mx_scale_of<Fp8>(block, size, rounding);
                                                });
  }
  scale_each_block<numerics::kScaleBlock>(
      run, count, data, static_cast<float*>(scales), scale_stride,
      [](const float* block, int64_t size) { return numerics::float_scale<Fp8>(largest_finite(block, size)); });
}

[[gnu::flatten]] void to_scaled_blocks(const backends::ScaledOutput& how, const float* run, int64_t count,
                                       uint8_t* data, void* scales, int64_t scale_stride) {
  if (how.element == KC_ELEMENT_F8E4M3FN)
    return scale_blocks_as(how, run, count, reinterpret_cast<E4M3*>(data), scales, scale_stride);
  scale_blocks_as(how, run, count, reinterpret_cast<E5M2*>(data), scales, scale_stride);
}

}  // namespace

extern constexpr RowKernels kRowKernels{measure, rescale,         largest_finite, count_finite_above,
                                        to_fp8,  to_scaled_blocks};

}  // namespace kernelc::cpu::KC_PATH
