#include "backends/cpu/mainloop/complex_entries.hpp"

#include <algorithm>
#include <cstdlib>

namespace kernelc::cpu {
namespace {

// Calls copy(entry, to) for each entry of x, where `to` is its place in the first of its two lines of a panel. An
// entry takes `Width` doubles of a line. It goes along memory, a few terms at a time if the rows are closer.
template <int64_t Width, class Copy>
void pack_entries(const Matrix x, int64_t height, int64_t size_k, double* packed, const Copy copy) {
  constexpr int64_t kFewTerms = 8;
  const int64_t panel_rows = height / Width;
  const bool rows_are_closer = std::abs(x.row_stride) < std::abs(x.column_stride);
  const int64_t terms = rows_are_closer ? kFewTerms : x.columns;
  const int64_t ahead = rows_are_closer ? kFewTerms * x.column_stride : panel_rows * x.row_stride;
  if (x.rows % panel_rows != 0 || size_k > 2 * x.columns) {
    const int64_t whole = size_k > 2 * x.columns ? 0 : x.rows / panel_rows;
    std::fill(packed + whole * height * size_k, packed + divide_up(x.rows, panel_rows) * height * size_k, 0.0);
  }
  for (int64_t first = 0; first < x.columns; first += terms) {
    const int64_t end = lesser(first + terms, x.columns);
    double* panel = packed;
    for (int64_t top = 0; top < x.rows; top += panel_rows, panel += height * size_k) {
      const int64_t rows = lesser(panel_rows, x.rows - top);
      for (int64_t t = first; t < end; ++t) {
        for (int64_t i = 0; i < rows; ++i) {
          const double* entry = &x(top + i, t);
          if ((rows_are_closer ? i : t) % 4 == 0) __builtin_prefetch(entry + ahead, 0, 2);
          copy(entry, panel + 2 * t * height + Width * i);
        }
      }
    }
  }
}

uint64_t with_bits_doubled(uint64_t mask, int64_t count) {
  uint64_t doubled = 0;
  for (int64_t i = 0; i < count; ++i) doubled |= (mask >> i & 1) * 3 << 2 * i;
  return doubled;
}

}  // namespace

void pack_complex(const Kernels& kernels, const Matrix& x, int64_t height, int64_t size_k, double* packed) {
  if (x.column_stride == 2) return kernels.pack(interleaved(x), height, size_k, packed);
  pack_entries<1>(x, height, size_k, packed, [height](const double* entry, double* to) {
    to[0] = entry[0];
    to[height] = entry[1];
  });
}

void pack_multipliers(const Matrix& b, numerics::Conjugation conjugation, int64_t height, double* packed) {
  using Pair = double __attribute__((vector_size(2 * sizeof(double))));
  const auto signs = [&](int a_part) {
    return Pair{conjugation.negates(0, a_part) ? -1.0 : 1.0, conjugation.negates(1, a_part) ? -1.0 : 1.0};
  };
  pack_entries<2>(b, height, 2 * b.columns, packed,
                  [height, for_real = signs(0), for_imaginary = signs(1)](const double* entry, double* to) {
                    const Pair first = Pair{entry[0], entry[1]} * for_real;
                    const Pair second = Pair{entry[1], entry[0]} * for_imaginary;
                    __builtin_memcpy(to, &first, sizeof first);
                    __builtin_memcpy(to + height, &second, sizeof second);
                  });
}

void store_complex(const Kernels& kernels, const double* products, int64_t stride, const uint64_t* skipped,
                   const Destination& to) {
  const auto& [epilogue, c, out, triangle] = to;
  const bool is_contiguous = out.column_stride == 2 && (!epilogue.has_c || c.column_stride == 2);
  const Destination reals{epilogue, interleaved(c), interleaved(out)};
  if (is_contiguous && skipped == nullptr && triangle.covers(out.rows, out.columns))
    return kernels.store(products, stride, nullptr, reals);
  for (int64_t i = 0; i < out.rows; ++i, products += stride) {
    const uint64_t mask = (skipped != nullptr ? skipped[i] : 0) | ~triangle.column_mask(i);
    if (is_contiguous) {
      const uint64_t of_parts = with_bits_doubled(mask, out.columns);
      kernels.store(products, stride, &of_parts, reals.block(i, 0, 1, reals.out.columns));
      continue;
    }
    for (int64_t j = 0; j < out.columns; ++j) {
      for (int part = 0; part < 2 && (mask >> j & 1) == 0; ++part)
        (&out(i, j))[part] = epilogue.apply(products[2 * j + part], epilogue.has_c ? (&c(i, j))[part] : 0);
    }
  }
}

}  // namespace kernelc::cpu
