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

inline void cut(const double* entries, int64_t height, const Factors& factors, int64_t row, Pieces& pieces) {
  KC_UNROLL_ALL
  for (int64_t i = 0; i < kWordBytes; ++i) {
    const Doubles x = scaled(load<Doubles>(entries + i * height + row), factors, row);
    const Doubles high = nearest_multiple(x, 0x1p64);
    const Doubles middle = nearest_multiple(x - high, 0x1p32);
    pieces.low[i] = nearest_multiple(x - high - middle, 1);
    pieces.middle[i] = middle * 0x1p-32;
    pieces.high[i] = high * 0x1p-64;
  }
}

[[gnu::always_inline]] inline void reduce_pieces(const Pieces& pieces, const DigitRule& rule,
                                                 Doubles (&residues)[kWordBytes]) {
  KC_UNROLL_ALL
  for (int i = 0; i < kWordBytes; ++i) {
    const Doubles lower = multiply_add(pieces.middle[i], splat(rule.piece_weight[0]), pieces.low[i]);
    residues[i] = reduced(multiply_add(pieces.high[i], splat(rule.piece_weight[1]), lower), rule.reducer);
  }
}

inline void write_residues(const Pieces* pieces, int64_t count, const DigitRule rule, bool is_signed,
                           Word* digits) {
  for (int64_t v = 0; v < count; ++v) {
    Doubles residues[kWordBytes];
    reduce_pieces(pieces[v], rule, residues);
    save(digits + v * kLanes, join_bytes(residues, is_signed));
    __builtin_prefetch(digits + (count + v) * kLanes, 1, 2);
  }
}

inline void look_up_digits(const Pieces* pieces, int64_t count, const DigitRule rule, Word* digits,
                           int64_t plane_words) {
  // Three passes through memory take less time than moving single lanes in and out of vectors.
  alignas(64) Word found[kSplitWords * kWordBytes];
  const auto vector_at = [&](int64_t v, int64_t i) { return found + (v * kWordBytes + i) * kLanes; };
  for (int64_t v = 0; v < count; ++v) {
    Doubles residues[kWordBytes];
    reduce_pieces(pieces[v], rule, residues);
    KC_UNROLL_ALL
    for (int i = 0; i < kWordBytes; ++i) save(vector_at(v, i), truncate(residues[i]));
  }
#pragma GCC unroll 8
  for (Word* word = found; word != vector_at(count, 0); ++word) *word = rule.table[*word];
  for (int product = 0; product < rule.products; ++product, digits += plane_words) {
    for (int64_t v = 0; v < count; ++v) {
      Ints words{};
      KC_UNROLL_ALL
      for (int i = 0; i < kWordBytes; ++i)
        words |= ((load<Ints>(vector_at(v, i)) >> (8 * product)) & 0xFF) << (8 * i);
      save(digits + v * kLanes, words);
      __builtin_prefetch(digits + (count + v) * kLanes, 1, 2);
    }
  }
}

// `digit` takes a vector of entries and their first row to values that are truncated to bytes.
template <class Digit>
void write_guard_plane(const SplitJob& job, Word* plane, const Digit& digit) {
  for (int64_t t = 0; t < job.size_k; t += kWordBytes, plane += job.height) {
    for (int64_t row = 0; row < job.height; row += kLanes) {
      Ints words{};
      KC_UNROLL_ALL
      for (int i = 0; i < kWordBytes; ++i) {
        words |= truncate(digit(load<Doubles>(job.entries + (t + i) * job.height + row), row)) << (8 * i);
      }
      save(plane + row, words);
    }
  }
}

inline void split_guard(const SplitJob& job) {
  if (job.magnitudes != nullptr) {
    write_guard_plane(job, job.magnitudes, [&](Doubles x, int64_t row) {
      return least(scaled(magnitude(x), job.rows.magnitude, row), splat(job.magnitude_limit));
    });
  }
  if (job.pattern != nullptr) {
    write_guard_plane(job, job.pattern, [](Doubles x, int64_t) { return x == 0 ? Doubles{} : splat(1); });
  }
}

inline void split(const SplitJob& job) {
  Pieces pieces[kSplitWords / kLanes];
  const int64_t terms_at_once = kSplitWords / job.height * kWordBytes;
  for (int64_t first = 0; first < job.size_k; first += terms_at_once) {
    int64_t count = 0;
    for (int64_t t = first; t < lesser(first + terms_at_once, job.size_k); t += kWordBytes) {
      for (int64_t row = 0; row < job.height; row += kLanes) {
        cut(job.entries + t * job.height, job.height, job.rows.scale, row, pieces[count++]);
      }
    }
    Word* digits = job.digits + first / kWordBytes * job.height;
    for (const DigitRule* rule = job.rules; rule != job.rules + job.moduli; ++rule) {
      if (rule->table == nullptr) {
        write_residues(pieces, count, *rule, job.is_signed, digits);
      } else {
        look_up_digits(pieces, count, *rule, digits, job.plane_words);
      }
      digits += rule->products * job.plane_words;
    }
  }
  split_guard(job);
}

}  // namespace kernelc::cpu::KC_PATH
