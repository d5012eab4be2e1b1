// Tensor-core arithmetic: the general rule, and plain f32 arithmetic wherever that provably gives the same bits.
#include "tools/ptxsim/isa/tensor/tensor_core.hpp"

#include <algorithm>
#include <cmath>

#include "tools/ptxsim/isa/narrow_float.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr int kTile = 8;
using Floats = float __attribute__((vector_size(kTile * sizeof(float)), aligned(4)));
using Integers = int32_t __attribute__((vector_size(kTile * sizeof(int32_t)), aligned(4)));

constexpr int kMaxElements = kMaxProductSide * kMaxProductWords * 4;
constexpr int kExponentOfZero = -2000;

// An operand's values: first element 0 of every word, then element 1 of every word, and so on.
struct Values {
  alignas(32) float data[kMaxElements];
  int count;
};

template <Type Element>
void unpack_as(const uint32_t* __restrict words, int word_count, float* __restrict values) {
  constexpr int kBits = bits_of(Element);
  for (int shift = 0; shift < 32; shift += kBits, values += word_count) {
    for (int i = 0; i < word_count; ++i) {
      if constexpr (Element == Type::kS8) {
        values[i] = static_cast<int32_t>(words[i] << (24 - shift)) >> 24;
      } else if constexpr (Element == Type::kU8) {
        values[i] = static_cast<int32_t>(words[i] >> shift & 0xff);
      } else {
        values[i] = decode_float(words[i] >> (Element == Type::kTf32 ? kTf32SpareBits : shift), format_of(Element));
      }
    }
  }
}

template <Type... Elements>
void unpack_one_of(Type type, const uint32_t* words, int word_count, Values& values) {
  values.count = word_count * 4 / static_cast<int>(bytes_of(type));
  ((type == Elements ? unpack_as<Elements>(words, word_count, values.data) : void()), ...);
}

void unpack(Type type, const uint32_t* words, int word_count, Values& values) {
  using enum Type;
  unpack_one_of<kS8, kU8, kE4m3, kE5m2, kF16, kBf16, kTf32>(type, words, word_count, values);
}

// Calls `use(row, column, sums)` for each run of 8 entries of a b, in f32 arithmetic.
template <class Use>
void plain_product(const MatrixProduct& p, const Values& a, const Values& b, Use use) {
  const int per_word = p.k() / p.k_words;
  const ptrdiff_t a_stride = p.k_words;
  const ptrdiff_t b_stride = p.n;
  for (int row = 0; row < p.m; row += kTile) {
    for (int column = 0; column < p.n; column += kTile) {
      Floats sums[kTile] = {};
      const float* right = b.data + column;
      for (int element = 0; element < per_word; ++element) {
        const float* left = a.data + (element * p.m + row) * a_stride;
        for (int word = 0; word < a_stride; ++word, ++left, right += b_stride) {
          const Floats line = *reinterpret_cast<const Floats*>(right);
          for (int i = 0; i < kTile; ++i) sums[i] += left[i * a_stride] * line;
        }
      }
      for (int i = 0; i < kTile; ++i) use(p.c + (row + i) * b_stride + column, sums[i]);
    }
  }
}

// 32 products of bytes sum to less than 2^24, so f32 holds them exactly.
void integer_product(const MatrixProduct& p, const Values& a, const Values& b) {
  plain_product(p, a, b, [saturate = p.saturate](uint32_t* c, const Floats& sums) {
    Integers& total = *reinterpret_cast<Integers*>(c);
    const Integers term = __builtin_convertvector(sums, Integers);
    const Integers wrapped = total + term;
    total = !saturate ? wrapped : ((total ^ wrapped) & (term ^ wrapped)) < 0 ? (total >> 31) ^ INT32_MAX : wrapped;
  });
}

// The largest magnitude if all the values are integers; else infinity or NaN.
double integer_bound(const float* values, int count) {
  int32_t largest = 0;
  int32_t fractional = 0;
  for (int i = 0; i < count; ++i) {
    largest = std::max(largest, std::bit_cast<int32_t>(values[i]) & INT32_MAX);
    fractional |= -static_cast<int32_t>(std::trunc(values[i]) != values[i]);
  }
  return fractional != 0 ? INFINITY : std::bit_cast<float>(largest);
}

// If every term is an integer and no partial sum can pass 2^(result_bits + 1), nothing is ever cut off.
bool is_exact(const MatrixProduct& p, const Values& a, const Values& b) {
  const double products = p.k() * integer_bound(a.data, a.count) * integer_bound(b.data, b.count);
  const double limit = 2 << p.accumulation.result_bits;
  return p.a_scales == nullptr && products <= limit &&
         products + integer_bound(reinterpret_cast<const float*>(p.c), p.m * p.n) <= limit;
}

// Subnormals are not renormalised: they count with their format's least exponent.
int exponent_of(float value, int min_exponent) {
  const int biased = std::bit_cast<int32_t>(value) >> 23 & 0xff;
  return value == 0 ? kExponentOfZero : std::max(biased - 127, min_exponent);
}

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

// Toward zero, to an f32 with that many fraction bits; but a sum beyond f32's range becomes infinite.
float truncated(double sum, int fraction_bits) {
  const double cut = std::bit_cast<double>(std::bit_cast<uint64_t>(sum) & ~uint64_t{0} << (52 - fraction_bits));
  const auto result = static_cast<float>(std::trunc(cut * 0x1p149) * 0x1p-149);
  return std::isnan(sum) ? std::bit_cast<float>(INT32_MAX) : result;
}

// Up to 8 rows of a or columns of b, with k in the order in which it is summed.
struct Strip {
  static constexpr int kDepth = 32;
  alignas(32) double value[kDepth][kTile];
  alignas(32) int exponent[kDepth][kTile];
};

class GeneralProduct {
 public:
  GeneralProduct(const MatrixProduct& product, const Values& a, const Values& b) : p_(product), a_(a), b_(b) {}

  void run() {
    Strip columns;
    std::array<Strip, 16> rows;
    for (int first = 0; first < p_.m; first += kTile * rows.size()) {
      const int count = std::min<int>(rows.size(), (p_.m - first) / kTile);
      for (int i = 0; i < count; ++i) gather(rows[i], true, first + i * kTile);
      for (int column = 0; column < p_.n; column += kTile) {
        gather(columns, false, column);
        for (int i = 0; i < count * kTile; ++i) {
          accumulate(rows[i / kTile], i % kTile, columns,
                     reinterpret_cast<float*>(p_.c + ptrdiff_t{first + i} * p_.n + column));
        }
      }
    }
  }

 private:
  void gather(Strip& strip, bool of_a, int first) const {
    const bool widened = p_.accumulation.through_f16;
    const int min_exponent = format_of(widened ? Type::kF16 : of_a ? p_.a_type : p_.b_type).min_exponent();
    const uint8_t* scales = of_a ? p_.a_scales : p_.b_scales;
    const int depth = p_.k();
    const int per_word_shift = std::countr_zero<unsigned>(depth / p_.k_words);
    const ptrdiff_t step = of_a ? p_.k_words : 1;
    for (int k = 0; k < depth; ++k) {
      const int word = widened ? k % 16 / 2 : k >> per_word_shift;
      const int element = widened ? k / 16 * 2 + k % 2 : k - (word << per_word_shift);
      const float* values = of_a ? &a_.data[(element * p_.m + first) * p_.k_words + word]
                                 : &b_.data[(element * p_.k_words + word) * p_.n + first];
      for (int i = 0; i < kTile; ++i) {
        strip.value[k][i] = values[i * step];
        strip.exponent[k][i] = exponent_of(values[i * step], min_exponent);
      }
      for (int i = 0; scales != nullptr && i < kTile; ++i) {
        const int scale = scales[first + i];
        strip.value[k][i] *= scale == 0xff ? NAN : power_of_two(scale - 127);
        strip.exponent[k][i] += scale - 127;
      }
    }
  }

  void add_block(const Strip& rows, int row, const Strip& columns, int begin, int end, float* __restrict c) const {
    // The floor keeps the scale finite when every term is zero.
    constexpr int kLeastExponent = -600;
    int largest[kTile];
    for (int j = 0; j < kTile; ++j) largest[j] = std::max(exponent_of(c[j], -126), kLeastExponent);
    for (int k = begin; k < end; ++k) {
#pragma omp simd
      for (int j = 0; j < kTile; ++j)
        largest[j] = std::max(largest[j], rows.exponent[k][row] + columns.exponent[k][j]);
    }
    const int aligned_bits = p_.accumulation.aligned_bits;
    double scale[kTile], sum[kTile];
#pragma omp simd
    for (int j = 0; j < kTile; ++j) {
      scale[j] = power_of_two(aligned_bits - largest[j]);
      sum[j] = 0.0 + std::trunc(c[j] * scale[j]);
    }
    for (int k = begin; k < end; ++k) {
#pragma omp simd
      for (int j = 0; j < kTile; ++j) sum[j] += std::trunc(rows.value[k][row] * columns.value[k][j] * scale[j]);
    }
    const int result_bits = p_.accumulation.result_bits;
#pragma omp simd
    for (int j = 0; j < kTile; ++j) c[j] = truncated(sum[j] * power_of_two(largest[j] - aligned_bits), result_bits);
  }

  void accumulate(const Strip& rows, int row, const Strip& columns, float* c) const {
    const Accumulation& rule = p_.accumulation;
    float from_zero[kTile] = {};
    const int depth = p_.k();
    for (int begin = 0; begin < depth; begin += rule.block) {
      add_block(rows, row, columns, begin, std::min(begin + rule.block, depth), rule.through_f16 ? from_zero : c);
    }
    for (int j = 0; rule.through_f16 && j < kTile; ++j) c[j] += from_zero[j];
  }

  const MatrixProduct& p_;
  const Values& a_;
  const Values& b_;
};

}  // namespace

Accumulation accumulation_of(TensorUnit unit, int sm, Type input) {
  // No source describes sm_120, so it is given the least exact rules known, those of sm_89.
  const bool datacenter = sm >= 90 && sm < 120;
  if (!is_fp8(input)) {
    const int block_bytes = datacenter ? 32 : 16;
    return {block_bytes / static_cast<int>(bytes_of(input)), datacenter ? 25 : 24, 23};
  }
  if (unit == TensorUnit::kWgmma) return {32, 13, 13};
  if (unit == TensorUnit::kTcgen05) return {32, 25, 23};
  return datacenter ? Accumulation{16, 25, 23, true} : Accumulation{16, 13, 13};
}

void multiply_accumulate(const MatrixProduct& product) {
  Values a, b;
  unpack(product.a_type, product.a, product.m * product.k_words, a);
  unpack(product.b_type, product.b, product.n * product.k_words, b);
  if (!is_float(product.a_type)) {
    integer_product(product, a, b);
  } else if (is_exact(product, a, b)) {
    plain_product(product, a, b, [](uint32_t* c, const Floats& sums) { *reinterpret_cast<Floats*>(c) += sums; });
  } else {
    GeneralProduct(product, a, b).run();
  }
}

}  // namespace kernelc::ptxsim
