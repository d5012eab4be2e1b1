#include "bench/exprs/loops.hpp"

#include <bit>
#include <cmath>
#include <utility>

namespace kernelc::bench::loops {
namespace {

// Calls visit(place, row, column, tensors...).
template <class... Elements, class Visit>
[[gnu::always_inline]] inline void each(void* const* tensors, int64_t rows, int64_t columns, const Visit& visit) {
  [&]<size_t... I>(std::index_sequence<I...>) {
    [&](Elements*... data) {
      for (int64_t row = 0; row < rows; ++row) {
#pragma omp simd
        for (int64_t column = 0; column < columns; ++column) visit(row * columns + column, row, column, data...);
      }
    }(static_cast<Elements*>(tensors[I])...);
  }(std::index_sequence_for<Elements...>());
}

float widen(uint16_t x) { return std::bit_cast<float>(uint32_t{x} << 16); }

// It is spared the test for NaN.
uint16_t narrow(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

float rounded(float x) { return widen(narrow(x)); }
float silu(float x) { return x / (1 + std::exp(-x)); }

}  // namespace

void gelu_erf(void* const* tensors, int64_t rows) {
  each<float, float, float>(tensors, rows, kColumns, [](auto i, auto, auto j, auto x, auto bias, auto y) {
    const float sum = x[i] + bias[j];
    y[i] = sum * 0.5F * (1 + std::erf(sum * 0.70710678F));
  });
}

void gelu_tanh(void* const* tensors, int64_t rows) {
  each<float, float, float>(tensors, rows, kColumns, [](auto i, auto, auto j, auto x, auto bias, auto y) {
    const float sum = x[i] + bias[j];
    y[i] = sum * 0.5F * (1 + std::tanh(0.79788456F * (sum + 0.044715F * sum * sum * sum)));
  });
}

void silu_gate(void* const* tensors, int64_t rows) {
  each<float, float, float>(tensors, rows, kColumns,
                            [](auto i, auto, auto, auto gate, auto up, auto y) { y[i] = silu(gate[i]) * up[i]; });
}

void rotary(void* const* tensors, int64_t rows) {
  constexpr int64_t kHalf = kHeadSize / 2;
  each<float, float, float, float>(tensors, rows * kColumns / kHeadSize, kHalf,
                                   [](auto, auto row, auto j, auto x, auto cos, auto sin, auto y) {
                                     const int64_t low = row * kHeadSize + j;
                                     const int64_t high = low + kHalf;
                                     y[low] = x[low] * cos[low] - x[high] * sin[low];
                                     y[high] = x[high] * cos[high] + x[low] * sin[high];
                                   });
}

void batch_norm(void* const* tensors, int64_t rows) {
  each<float, float, float, float, float>(
      tensors, rows, kColumns, [](auto i, auto, auto j, auto x, auto scale, auto shift, auto residual, auto y) {
        y[i] = std::fmax(x[i] * scale[j] + shift[j] + residual[i], 0.0F);
      });
}

void bf16_silu_gate(void* const* tensors, int64_t rows) {
  each<uint16_t, uint16_t, uint16_t>(tensors, rows, kColumns, [](auto i, auto, auto, auto gate, auto up, auto y) {
    y[i] = narrow(rounded(silu(widen(gate[i]))) * widen(up[i]));
  });
}

void bf16_scale_shift(void* const* tensors, int64_t rows) {
  each<uint16_t, uint16_t, uint16_t, uint16_t, uint16_t>(
      tensors, rows, kColumns, [](auto i, auto, auto j, auto x, auto scale, auto shift, auto residual, auto y) {
        y[i] = narrow(rounded(rounded(widen(x[i]) * widen(scale[j])) + widen(shift[j])) + widen(residual[i]));
      });
}

void integer_mask(void* const* tensors, int64_t rows) {
  each<float, int64_t, float>(tensors, rows, kColumns, [](auto i, auto row, auto j, auto x, auto kept, auto y) {
    const float score = x[i] * 0.125F;
    y[i] = ((j <= row) & (kept[j] != 0)) != 0 ? score : -1e30F;
  });
}

void adam(void* const* tensors, int64_t rows) {
  each<float, float, float, float, float, float, float>(
      tensors, rows, kColumns, [](auto i, auto, auto, auto p, auto g, auto m, auto v, auto p2, auto m2, auto v2) {
        const float mean = m[i] * 0.9F + g[i] * 0.1F;
        const float square = std::abs(v[i]) * 0.999F + g[i] * g[i] * 0.001F;
        p2[i] = p[i] * 0.9999F - mean * 0.001F / (std::sqrt(square) + 1e-8F);
        m2[i] = mean;
        v2[i] = square;
      });
}

void polynomial(void* const* tensors, int64_t rows) {
  each<double, double>(tensors, rows, kColumns, [](auto i, auto, auto, auto x, auto y) {
    double sum = x[i];
#pragma GCC unroll 32
    for (int term = 1; term <= kDegree; ++term) sum = std::fma(sum, x[i], 1.0 / term);
    y[i] = sum;
  });
}

}  // namespace kernelc::bench::loops
