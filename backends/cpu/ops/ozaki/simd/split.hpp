// Splits a packed panel into digits. An entry's integer is cut into three pieces of 32 bits, whose weighted sum a
// double holds exactly.
#pragma once

#include "backends/cpu/ops/ozaki/simd/residues.hpp"

namespace kernelc::cpu::KC_PATH {

// The pieces of this many words stay in the first cache while each modulus passes over them.
inline constexpr int64_t kSplitWords = 192;

// Of the four terms that make one vector of words.
struct Pieces {
  Doubles low[kWordBytes];
  Doubles middle[kWordBytes];
  Doubles high[kWordBytes];
};

// A product that underflows on the way would have rounded to 0 anyway. A factor of 0 wipes out infinities too.
inline Doubles scaled(Doubles x, const Factors& factors, int64_t row) {
  const auto first = load<Doubles>(factors.first + row);
  return first > 0 ? x * first * load<Doubles>(factors.second + row) : Doubles{};
}

inline void cut(const double* entries, int64_t term_stride, const Factors& factors, int64_t row, Pieces& pieces) {
  KC_UNROLL_ALL
  for (int64_t i = 0; i < kWordBytes; ++i) {
    const Doubles x = scaled(load<Doubles>(entries + i * term_stride + row), factors, row);
    const Doubles high = nearest_multiple(x, 0x1p64);
    const Doubles middle = nearest_multiple(x - high, 0x1p32);
    pieces.low[i] = nearest_multiple(x - high - middle, 1);
    pieces.middle[i] = middle * 0x1p-32;
    pieces.high[i] = high * 0x1p-64;
  }
}

// From the pieces of each part to the residues of each image.
template <int Parts>
[[gnu::always_inline]] inline void reduce_pieces(const Pieces* pieces, const DigitRule& rule,
                                                 Doubles (&residues)[Parts][kWordBytes]) {
  KC_UNROLL_ALL
  for (int i = 0; i < kWordBytes; ++i) {
    const Doubles lower = multiply_add(pieces->middle[i], splat(rule.piece_weight[0]), pieces->low[i]);
    const Doubles real = multiply_add(pieces->high[i], splat(rule.piece_weight[1]), lower);
    if constexpr (Parts == 1) {
      residues[0][i] = reduced(real, rule.reducer);
    } else {
      Doubles rooted = pieces[1].low[i] * rule.imaginary_weight[0];
      rooted = multiply_add(pieces[1].middle[i], splat(rule.imaginary_weight[1]), rooted);
      rooted = multiply_add(pieces[1].high[i], splat(rule.imaginary_weight[2]), rooted);
      residues[0][i] = reduced(real + rooted, rule.reducer);
      residues[1][i] = reduced(real - rooted, rule.reducer);
    }
  }
}

template <int Parts>
void write_residues(const Pieces* pieces, int64_t count, const DigitRule rule, bool is_signed, Word* digits,
                    int64_t plane_words) {
  for (int64_t v = 0; v < count; ++v) {
    Doubles residues[Parts][kWordBytes];
    reduce_pieces(pieces + v * Parts, rule, residues);
    KC_UNROLL_ALL
    for (int image = 0; image < Parts; ++image) {
      Word* plane = digits + image * plane_words;
      save(plane + v * kLanes, join_bytes(residues[image], is_signed));
      __builtin_prefetch(plane + (count + v) * kLanes, 1, 2);
    }
  }
}

template <int Parts>
void look_up_digits(const Pieces* pieces, int64_t count, const DigitRule rule, Word* digits, int64_t plane_words) {
  // Three passes through memory take less time than moving single lanes in and out of vectors.
  alignas(64) Word found[kSplitWords * kWordBytes];
  const auto vector_at = [&](int64_t v, int64_t image, int64_t i) {
    return found + ((v * Parts + image) * kWordBytes + i) * kLanes;
  };
  for (int64_t v = 0; v < count; ++v) {
    Doubles residues[Parts][kWordBytes];
    reduce_pieces(pieces + v * Parts, rule, residues);
    KC_UNROLL_ALL
    for (int i = 0; i < Parts * kWordBytes; ++i)
      save(vector_at(v, 0, i), truncate(residues[i / kWordBytes][i % kWordBytes]));
  }
  const Word* const end = vector_at(count, 0, 0);
#pragma GCC unroll 8
  for (Word* word = found; word != end; ++word) *word = rule.table[*word];
  for (int image = 0; image < Parts; ++image) {
    for (int product = 0; product < rule.products; ++product, digits += plane_words) {
      for (int64_t v = 0; v < count; ++v) {
        Ints words{};
        KC_UNROLL_ALL
        for (int i = 0; i < kWordBytes; ++i)
          words |= ((load<Ints>(vector_at(v, image, i)) >> (8 * product)) & 0xFF) << (8 * i);
        save(digits + v * kLanes, words);
        __builtin_prefetch(digits + (count + v) * kLanes, 1, 2);
      }
    }
  }
}

// `digit` takes a vector of entries and their first row to values that are truncated to bytes.
template <int Parts, class Digit>
void write_guard_planes(const SplitJob& job, Word* planes, const Digit& digit) {
  for (int64_t t = 0; t < job.size_k; t += kWordBytes, planes += job.height) {
    for (int part = 0; part < Parts; ++part) {
      for (int64_t row = 0; row < job.height; row += kLanes) {
        Ints words{};
        KC_UNROLL_ALL
        for (int i = 0; i < kWordBytes; ++i) {
          const double* entries = job.entries + ((t + i) * Parts + part) * job.height;
          words |= truncate(digit(load<Doubles>(entries + row), row)) << (8 * i);
        }
        save(planes + part * job.plane_words + row, words);
      }
    }
  }
}

template <int Parts>
void split_guard(const SplitJob& job) {
  if (job.magnitudes != nullptr) {
    write_guard_planes<Parts>(job, job.magnitudes, [&](Doubles x, int64_t row) {
      return least(scaled(magnitude(x), job.rows.magnitude, row), splat(job.magnitude_limit));
    });
  }
  if (job.pattern != nullptr) {
    write_guard_planes<Parts>(job, job.pattern, [](Doubles x, int64_t) { return x == 0 ? Doubles{} : splat(1); });
  }
}

template <int Parts>
void split_parts(const SplitJob& job) {
  Pieces pieces[kSplitWords / kLanes];
  const int64_t term_stride = Parts * job.height;
  const int64_t terms_at_once = kSplitWords / term_stride * kWordBytes;
  for (int64_t first = 0; first < job.size_k; first += terms_at_once) {
    int64_t count = 0;
    for (int64_t t = first; t < lesser(first + terms_at_once, job.size_k); t += kWordBytes) {
      for (int64_t row = 0; row < job.height; row += kLanes, ++count) {
        for (int part = 0; part < Parts; ++part) {
          cut(job.entries + t * term_stride + part * job.height, term_stride, job.rows.scale, row,
              pieces[count * Parts + part]);
        }
      }
    }
    Word* digits = job.digits + first / kWordBytes * job.height;
    for (const DigitRule* rule = job.rules; rule != job.rules + job.moduli; ++rule) {
      if (rule->table == nullptr) {
        write_residues<Parts>(pieces, count, *rule, job.is_signed, digits, job.plane_words);
      } else {
        look_up_digits<Parts>(pieces, count, *rule, digits, job.plane_words);
      }
      digits += job.plane_words * Parts * rule->products;
    }
  }
  split_guard<Parts>(job);
}

inline void split(const SplitJob& job) { job.parts == 1 ? split_parts<1>(job) : split_parts<2>(job); }

}  // namespace kernelc::cpu::KC_PATH
