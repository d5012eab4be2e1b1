#include "codegen/memory/liveness.hpp"

#include <map>
#include <set>
#include <utility>

#include "ir/lowering/builder_state.hpp"

namespace kernelc::codegen {
namespace {

using plan::ValueId;
using Buffers = std::set<ValueId>;

class Liveness {
 public:
  explicit Liveness(const plan::Function& function) : buffers_of_(function.values.size()) {
    for (const plan::Parameter& result : function.results) results_.insert(result.value);
  }

  // Releases what the steps allocate, and adds every other buffer that they use to `outer`.
  void release_in(plan::Steps& steps, Buffers& outer) {
    std::map<ValueId, size_t> last_use;
    for (size_t i = 0; i < steps.size(); ++i) {
      Buffers allocated;
      Buffers used;
      note(steps[i], allocated, used);
      for (const ValueId buffer : allocated) last_use[buffer] = i;
      for (const ValueId buffer : used) {
        if (last_use.contains(buffer)) {
          last_use[buffer] = i;
        } else {
          outer.insert(buffer);
        }
      }
    }

    std::vector<std::vector<ValueId>> dying(steps.size());
    for (const auto& [buffer, step] : last_use) dying[step].push_back(buffer);
    plan::Steps released;
    for (size_t i = 0; i < steps.size(); ++i) {
      released.push_back(std::move(steps[i]));
      for (const ValueId buffer : dying[i]) released.push_back({plan::Release{buffer}});
    }
    steps = std::move(released);
  }

 private:
  void note(plan::Step& step, Buffers& allocated, Buffers& used) {
    for (const ValueId value : ir::needed_by(step))
      used.insert(buffers_of_[value].begin(), buffers_of_[value].end());
    std::visit([&](auto& action) { note_action(action, allocated, used); }, step.action);
  }

  template <class Step>
  void note_action(const Step& step, Buffers& /*allocated*/, Buffers& /*used*/) {
    if constexpr (requires { step.source; }) buffers_of_[step.value] = buffers_of_[step.source];
  }
  void note_action(const plan::Allocate& allocate, Buffers& allocated, Buffers& /*used*/) {
    if (results_.contains(allocate.value)) return;
    allocated.insert(allocate.value);
    buffers_of_[allocate.value] = {allocate.value};
  }
  // Whether a reshape views its source or its copy is decided at run time, so both stay live.
  void note_action(plan::Reshape& reshape, Buffers& allocated, Buffers& used) {
    buffers_of_[reshape.value] = buffers_of_[reshape.source];
    for (plan::Step& copy : reshape.copy) {
      note(copy, allocated, used);
      buffers_of_[reshape.value].insert(std::get<plan::Launch>(copy.action).outputs[0]);
    }
  }
  // Its steps may run in every call, as if they stood in the enclosing list.
  void note_action(plan::Once& once, Buffers& allocated, Buffers& used) {
    for (plan::Step& step : once.steps) note(step, allocated, used);
  }
  void note_action(plan::Select& select, Buffers& /*allocated*/, Buffers& used) {
    for (plan::Select::Alternative& alternative : select.alternatives) release_in(alternative.steps, used);
  }
  void note_action(plan::Loop& loop, Buffers& /*allocated*/, Buffers& used) { release_in(loop.steps, used); }
  void note_action(plan::Branch& branch, Buffers& /*allocated*/, Buffers& used) {
    release_in(branch.taken, used);
    release_in(branch.otherwise, used);
  }
  void note_action(plan::Tile& tile, Buffers& /*allocated*/, Buffers& used) {
    for (const plan::Tile::Slice& slice : tile.slices) buffers_of_[slice.value] = buffers_of_[slice.source];
    release_in(tile.steps, used);
  }

  std::vector<Buffers> buffers_of_;  // for each value, the workspace buffers that it may be a view of
  Buffers results_;
};

}  // namespace

void insert_releases(plan::Function& function) {
  Buffers callers;
  Liveness(function).release_in(function.steps, callers);
}

}  // namespace kernelc::codegen
