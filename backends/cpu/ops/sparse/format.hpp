// The CPU's format of a sparse pattern: CSR with 32-bit indices, cut into runs of about equal work.
#pragma once

#include "backends/cpu/core/view.hpp"

namespace kernelc::cpu {

inline constexpr int64_t kRunEntries = 512;
inline constexpr int64_t kRunRows = 64;

// One task: whole rows, or one piece of a hub, which is a row of more than kRunEntries. Where a row is cut depends
// on that row alone, so results do not depend on threads.
struct Run {
  static constexpr int32_t kWholeRows = -1;

  int32_t row;
  int32_t rows;
  int32_t first;
  int32_t entries;
  int32_t piece;  // counted over all hubs
};

struct Hub {
  int32_t row;
  int32_t first_piece;
  int32_t pieces;
};

inline int64_t most_hubs(int64_t entries) { return entries / kRunEntries; }
inline int64_t most_pieces(int64_t entries) { return 2 * most_hubs(entries); }

// The entries grouped by row. On a format's transposed side, "rows" are the pattern's columns.
class SparseSide {
 public:
  struct Header {
    int32_t runs;
    int32_t hubs;
    bool in_host_order;  // `places` is then not written
    bool has_transposed;
  };

  static SparseSide by_rows(const kc_operand& format) { return {format.data, format.shape[0], format.shape[2]}; }
  // Throws plugin::Failure if the format was made without it.
  static SparseSide by_columns(const kc_operand& format);
  static int64_t bytes_for(int64_t rows, int64_t entries);

  int64_t rows;
  int64_t entries;
  Header* header;
  int32_t* offsets;
  int32_t* neighbours;  // each entry's column; kSlack zeros follow
  int32_t* places;      // where the host has each entry
  Hub* hubs;
  Run* runs;

 private:
  SparseSide(void* memory, int64_t row_count, int64_t entry_count);
};

}  // namespace kernelc::cpu
