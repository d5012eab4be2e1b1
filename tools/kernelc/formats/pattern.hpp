// Sparse matrices as functions take and give them: a pattern, and a tensor of values beside it.
#pragma once

#include "tools/kernelc/formats/sparse.hpp"

namespace kernelc::formats {

// CSR, sorted, with no position twice. Copies share the indices, which are i32 where that is enough, else i64.
struct Pattern {
  int64_t rows = 0;
  int64_t columns = 0;
  Dense offsets;
  Dense indices;
  std::vector<int64_t> places{};  // of each entry among the values; empty if they are in one order

  int64_t place_of(int64_t entry) const { return places.empty() ? entry : places[entry]; }
  int64_t entries() const { return indices.shape[0]; }
};

Pattern pattern_of(const Sparse& matrix);

// `values` is [entries] or [entries, heads].
Sparse with_values(const Pattern& pattern, const Dense& values);

// The entries of an array of rank 1 to 3 that are not zero. At rank 3, one head that is not makes an entry.
Sparse nonzeros_of(const Dense& array);

// The entries that nonzeros_of finds in the matrix's dense form.
Sparse without_zeros(Sparse matrix);

}  // namespace kernelc::formats
