// Lays out the workspace's tensors so that reshapes are views, and rows are aligned for the matrix units.
#pragma once

#include <map>

#include "ir/lowering/builder_state.hpp"

namespace kernelc::codegen {

// What reshapes demand of the tensors that they view. A refusal changes nothing.
class Layouts {
 public:
  using Chains = std::map<int32_t, int32_t>;  // the inner axis of each outer one
  using Demands = std::map<plan::ValueId, Chains>;

  explicit Layouts(const ir::BuilderState& state) : state_(&state) {}

  // Whether the reshape can be promised to be a view, whatever the sizes and the caller's strides.
  bool admit(const plan::Reshape& reshape);
  // Whether what was demanded of a tensor can still be met, now that it has become a view.
  bool pass_on(plan::ValueId former_tensor);
  bool has_demands_on(plan::ValueId tensor) const {
    return chains_.contains(tensor) && !chains_.at(tensor).empty();
  }

  // For undoing what is demanded of these tensors later.
  Demands demands_on(std::initializer_list<plan::ValueId> tensors) const;
  void restore(const Demands& earlier);

  // An axis for some tensors, which is their fastest if the demands allow that.
  void prefer_fastest(std::map<plan::ValueId, int32_t> axes) { fastest_ = std::move(axes); }

  // From the slowest axis to the fastest.
  std::vector<int32_t> order_of(plan::ValueId tensor) const;
  bool may_pad(plan::ValueId tensor) const;

 private:
  // The stride of `outer` must be `inner`'s stride times its size, so that the two can be merged into one axis.
  struct Join {
    plan::ValueId value = 0;
    int32_t outer = 0;
    int32_t inner = 0;
  };

  bool admit_all(const std::vector<Join>& joins);
  bool trace(Join join, std::vector<Join>& demands) const;
  bool trace_reshape(const plan::Reshape& reshape, Join join, std::vector<Join>& demands) const;
  bool is_met_by_order(Join join) const;

  const ir::BuilderState* state_;
  Demands chains_;
  std::map<plan::ValueId, int32_t> fastest_;
};

// Sets each Allocate's layout, and drops the copy of each Reshape that then needs none.
void choose_layouts(ir::BuilderState& state);

}  // namespace kernelc::codegen
