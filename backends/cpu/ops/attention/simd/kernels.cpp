// One step of attention's online softmax.
#include "backends/cpu/ops/attention/kernels.hpp"
#include "backends/cpu/simd/functions.hpp"

namespace kernelc::cpu::KC_PATH {

inline constexpr float kMinusInfinity = -__builtin_inff();

// No weight is subnormal, since those slow some processors' products down a hundredfold.
inline Floats weight_of(Floats below_top) { return exp(below_top < -87 ? splat(kMinusInfinity) : below_top); }

// As an E4M3 number whose scale is 2^-8. Adding a power of two whose last place is the result's does the rounding.
inline Floats rounded_weight(Floats weight) {
  const Floats carrier = most(Floats(Words(weight) & 0x7F800000), splat(0x1p-14F)) * 0x1p20F;
  return (weight + carrier) - carrier;
}

// It passes over NaN, which still reaches the result through its weight.
inline float top_of(const float* scores, int64_t count, float earlier) {
  Floats even = splat(earlier);
  Floats odd = even;
  for (int64_t i = 0; i < count; i += 2 * kFloatLanes) {
    even = most(load_floats(scores + i), even);
    odd = most(load_floats(scores + i + kFloatLanes), odd);
  }
  return most_of_lanes(most(even, odd));
}

inline void weigh(const WeighJob& described, Running& running) {
  const WeighJob job = described;
  for (int64_t i = 0; i < job.first_seen; ++i) job.scores[i] = kMinusInfinity;
  for (int64_t i = job.end_seen; i < job.count; ++i) job.scores[i] = kMinusInfinity;
  const float top = top_of(job.scores, job.count, running.top);
  const Floats base = splat(top == kMinusInfinity ? 0 : top);
  Floats total{};
  for (int64_t i = 0; i < job.count; i += kFloatLanes) {
    const Floats weight = weight_of(load_floats(job.scores + i) - base);
    total += weight;
    save(job.scores + i, job.rounds_to_fp8 ? rounded_weight(weight) : weight);
  }
  if (top != running.top) {
    const Floats shrink = weight_of(running.top - base);
    for (int64_t i = 0; i < job.sum_count; i += kFloatLanes) save(job.sums + i, load_floats(job.sums + i) * shrink);
    running = {top, running.total * shrink[0]};
  }
  running.total += sum_of_lanes(total);
}

extern constexpr AttentionKernels kAttentionKernels{weigh};

}  // namespace kernelc::cpu::KC_PATH
