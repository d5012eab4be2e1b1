// The arguments of the residue ops' kernels.
#pragma once

#include "backends/cuda/device/mainloop/tma_arguments.hpp"
#include "backends/cuda/device/mainloop/triangle_order.hpp"
#include "backends/cuda/ops/ozaki/layouts.hpp"
#include "numerics/ozaki/sample.hpp"

namespace kernelc::cuda {

// A complex row is summarised as a real one, in which each term is followed by its imaginary part.
struct SummarizeArguments {
  Matrices x;
  int64_t batch;
  int64_t rows;
  int64_t size_k;
  int64_t parts;                    // into which each row is cut
  int64_t part_terms;               // a multiple of kHeadTerms
  int32_t row_threads;              // 32 if a warp runs along a row, 8 if it runs across rows
  int64_t thread_stride;            // in memory, between the terms that one thread takes
  numerics::RowSummary* summaries;  // [part][batch][row]
  int32_t is_complex;               // 0 or 1
};

struct MergeArguments {
  const numerics::RowSummary* partial;
  int64_t rows;  // of the whole batch
  int64_t parts;
  numerics::RowSummary* summaries;
};

// The threads of a block that serve each operand while scaling.
inline constexpr int kSideThreads = kBlockThreads / 2;

struct ScaleArguments {
  struct Side {
    const numerics::RowSummary* summaries;
    numerics::RowScale* scales;
    int64_t rows;  // of the whole batch
  };

  const SchemeTables* tables;
  Side a;
  Side b;
  int64_t size_k;
  numerics::Demand* demands;  // [part][side]
  int32_t parts;              // at most kSideThreads
  numerics::Choice* choice;
  uint64_t* most_products;  // both counters, or neither, may be null
  uint64_t* most_moduli;
  int32_t patches;  // of the sample; 0 for none
  numerics::SampledProduct sampled;
  numerics::SampleCosts costs;
  uint32_t* tally;  // of the patches that are done, and of their tiles' times
};

// Here too a complex row is a real one of both its parts, but for `first_term`.
struct SplitArguments {
  static constexpr int kTileRows = 16;
  static constexpr int kTileK = 128;

  const SchemeTables* tables;
  const numerics::Choice* choice;
  const numerics::RowScale* scales;
  Matrices x;
  int64_t first_term;
  int64_t size_k;
  DigitPlanes digits;
  bool across;  // whether neighbouring threads read neighbouring rows
  bool conjugates;
  bool is_b;
  int64_t padded_k;  // the terms that a row of digits has room for

  KC_HD Extent extent() const { return {digits.batch, digits.rows, padded_k}; }
};

struct ProductArguments {
  const SchemeTables* tables;
  const numerics::Choice* choice;
  DigitPlanes a;
  DigitPlanes b;
  int64_t first_term;
  int32_t size_k;
  int32_t exact_terms;  // after this many, the sums are reduced; a whole number of steps
  ResidueSlots residues;
  int32_t is_complex;  // 0 or 1
  numerics::Triangle triangle{};
  TriangleOrder order{};     // has no tiles if the triangle covers the whole product
  int32_t cluster_rows = 0;  // of the tiles that a block, or a pair of them, takes at once

  KC_HD Extent extent() const { return {a.batch, a.rows, b.rows}; }
};

struct TmaProductArguments {
  TmaOperands operands;
  ProductArguments product;
  Extent tiled;  // the product's, with rows for whole pairs of tiles if blocks work in pairs
};

struct ReconstructArguments {
  const SchemeTables* tables;
  const numerics::Choice* choice;
  const numerics::RowScale* scales_a;
  const numerics::RowScale* scales_b;
  int64_t size_k;
  ResidueSlots residues;
  Results results;
  RejectedTile* rejected;
  uint64_t* entries_seen;  // all three counters, or none, may be null
  uint64_t* entries_rejected;
  uint64_t* entries_skipped;
  // The tables and the epilogue say these too, but a branch on one argument is cheaper.
  bool is_normwise;
  bool has_epilogue;
};

}  // namespace kernelc::cuda
