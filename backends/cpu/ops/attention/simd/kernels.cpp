// Attention's bias, and one step of its online softmax.
#include "backends/cpu/ops/attention/kernels.hpp"
#include "backends/cpu/simd/functions.hpp"

namespace kernelc::cpu::KC_PATH {

inline constexpr float kMinusInfinity = -__builtin_inff();

// No weight is subnormal, since those slow some processors' products down a hundredfold.
inline Floats weight_of(Floats below_top) {
  const Words vanishes = below_top < -87;
  return vanishes ? Floats{} : moderate_exp(vanishes ? Floats{} : below_top);
}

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

inline void scale(const FloatRows& described, int64_t rows, int64_t columns, float factor) {
  const FloatRows x = described;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kFloatLanes) save(x[row] + i, load_floats(x[row] + i) * factor);
  }
}

// A mask's bytes read as 0 and minus infinity.
template <class Element>
struct BiasReader {
  [[gnu::always_inline]] static Floats floats_at(const Element* from) {
    if constexpr (std::is_same_v<Element, uint8_t>) {
      return to_words(load<Bytes>(from)) == 0 ? splat(kMinusInfinity) : Floats{};
    } else {
      return load_floats(from);
    }
  }

  // The lanes from `end` on repeat the key before it.
  [[gnu::always_inline]] Floats at(int64_t key, int64_t end) const {
    if (stride == 1 && key + kFloatLanes <= end) return floats_at(row + key);
    Element lanes[kFloatLanes];
    for (int64_t i = 0; i < kFloatLanes; ++i) lanes[i] = row[lesser(key + i, end - 1) * stride];
    return floats_at(lanes);
  }

  // Most rows of most masks hide nothing between their first key and their last.
  bool is_plain(int64_t first, int64_t end) const {
    return std::is_same_v<Element, uint8_t> && stride == 1 &&
           __builtin_memchr(row + first, 0, end - first) == nullptr;
  }

  bool hides(int64_t key, int64_t end) const {
    return most_of_lanes(at(key, end) == kMinusInfinity ? Floats{} : splat(1.0F)) == 0;
  }

  const Element* row;
  int64_t stride;
};

template <class Visit>
auto with_bias(const BiasRow& bias, const Visit& visit) {
  const auto reader = [&]<class Element>(const Element* /*type*/) {
    return visit(BiasReader<Element>{static_cast<const Element*>(bias.data) + bias.offset, bias.stride});
  };
  switch (bias.element) {
    case KC_ELEMENT_F32:
      return reader(static_cast<const float*>(nullptr));
    case KC_ELEMENT_F16:
      return reader(static_cast<const F16*>(nullptr));
    case KC_ELEMENT_BF16:
      return reader(static_cast<const BF16*>(nullptr));
    default:
      return reader(static_cast<const uint8_t*>(nullptr));
  }
}

inline int64_t first_shown(const BiasRow& bias, int64_t first, int64_t end) {
  return with_bias(bias, [&](const auto reader) {
    int64_t key = first;
    while (key + kFloatLanes <= end && reader.hides(key, end)) key += kFloatLanes;
    while (key < end && reader.hides(key, key + 1)) ++key;
    return key;
  });
}

inline int64_t end_of_shown(const BiasRow& bias, int64_t first, int64_t end) {
  return with_bias(bias, [&](const auto reader) {
    int64_t key = end;
    while (key - kFloatLanes >= first && reader.hides(key - kFloatLanes, key)) key -= kFloatLanes;
    while (key > first && reader.hides(key - 1, key)) --key;
    return key;
  });
}

inline void add_bias(const BiasJob& described) {
  const BiasJob job = described;
  with_bias(job.bias, [&](auto reader) {
    for (int64_t query = 0; query < job.queries; ++query, reader.row += job.query_stride) {
      if (reader.is_plain(job.first_key, job.end_key)) continue;
      float* scores = job.scores[query];
      for (int64_t key = job.first_key; key < job.end_key; key += kFloatLanes, scores += kFloatLanes) {
        const Floats term = reader.at(key, job.end_key);
        save(scores, term == kMinusInfinity ? term : load_floats(scores) + term);
      }
    }
  });
}

extern constexpr AttentionKernels kAttentionKernels{scale, first_shown, end_of_shown, add_bias, weigh};

}  // namespace kernelc::cpu::KC_PATH
