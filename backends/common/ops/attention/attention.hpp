// The op `attention`.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "backends/common/fusion/scaled_output.hpp"
#include "numerics/attention/sequences.hpp"
#include "plan/ops/attention/attention.gen.hpp"

namespace kernelc::backends {

struct AttentionOp : ops::Attention {
  static constexpr int64_t kLargestHead = 256;

  explicit AttentionOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
  double scale_for(int64_t d) const;
  // The values that share a scale, along d or the keys; 0 for all.
  int64_t block() const;

  bool aligns_first() const { return align == ops::CausalAlignment::kFirst; }
  static int64_t count_sequences(const Launch& launch);
  // The size of the last axis of `bias` and of the range of `scores`. No sequence has more keys.
  static int64_t key_places(const Launch& launch);

  // The sizes must fit `Index`.
  template <class Index>
  numerics::AttentionSequences<Index> sequences(const Launch& launch) const {
    const auto list = [](const kc_operand* given) -> numerics::IndexList {
      if (given == nullptr) return {};
      return {static_cast<const int32_t*>(given->data), given->strides[0], true};
    };
    return {.lengths = list(launch.lengths),
            .query_lengths = list(launch.query_lengths),
            .query_offsets = list(launch.query_offsets),
            .key_offsets = list(launch.key_offsets),
            .page_table = list(launch.page_table),
            .page_stride = has_page_table ? launch.page_table->strides[1] : 0,
            .count = static_cast<Index>(count_sequences(launch)),
            .queries = static_cast<Index>(launch.sizes.queries),
            .keys = static_cast<Index>(key_places(launch)),
            .pages = static_cast<Index>(launch.sizes.key_batch),
            .page_size = static_cast<Index>(launch.sizes.keys),
            .causal = causal,
            .from_first = aligns_first()};
  }

  kc_element element = types.q.element;  // of k and v too, unless they are an FP8 cache
  std::optional<FusedExpr> scores;
};

}  // namespace kernelc::backends
