#include "codegen/liveness.hpp"

#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace kernelc::codegen {
namespace {

using plan::ValueId;
using Buffers = std::set<ValueId>;

class Liveness {
 public:
  explicit Liveness(const plan::Function& function) : buffer_of_(function.values.size()) {
    std::iota(buffer_of_.begin(), buffer_of_.end(), 0);
    for (const plan::Parameter& result : function.results) results_.insert(result.value);
  }

  // Releases what the steps allocate, and adds every other buffer that they use to `outer`.
  void release_in(plan::Steps& steps, Buffers& outer) {
    std::map<ValueId, size_t> last_use;
    for (size_t i = 0; i < steps.size(); ++i) {
      const auto* allocate = std::get_if<plan::Allocate>(&steps[i].action);
      if (allocate != nullptr && !results_.contains(allocate->value)) last_use[allocate->value] = i;
      Buffers used;
      std::visit([&](auto& action) { note(action, used); }, steps[i].action);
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
  static void note(const plan::Allocate& /*allocate*/, Buffers& /*used*/) {}
  static void note(const plan::Release& /*release*/, Buffers& /*used*/) {}
  void note(const plan::Require& require, Buffers& used) {
    for (const plan::Require::Shown& shown : require.shown) used.insert(buffer_of_[shown.value]);
  }
  void note(const plan::View& view, Buffers& used) {
    used.insert(buffer_of_[view.value] = buffer_of_[view.source]);
  }
  void note(const plan::Broadcast& view, Buffers& used) {
    used.insert(buffer_of_[view.value] = buffer_of_[view.source]);
  }
  void note(const plan::Part& view, Buffers& used) {
    used.insert(buffer_of_[view.value] = buffer_of_[view.source]);
  }
  void note(const plan::Reshape& view, Buffers& used) {
    used.insert(buffer_of_[view.value] = buffer_of_[view.source]);
  }
  void note(const plan::Launch& launch, Buffers& used) {
    for (const ValueId value : launch.inputs) used.insert(buffer_of_[value]);
    for (const ValueId value : launch.outputs) used.insert(buffer_of_[value]);
  }
  // What it allocates is kept.
  void note(const plan::Once& once, Buffers& used) { used.insert(buffer_of_[once.source]); }
  void note(plan::Select& select, Buffers& used) {
    for (plan::Select::Alternative& alternative : select.alternatives) release_in(alternative.steps, used);
  }
  void note(plan::Tile& tile, Buffers& used) {
    for (const plan::Tile::Slice& slice : tile.slices)
      used.insert(buffer_of_[slice.value] = buffer_of_[slice.source]);
    release_in(tile.steps, used);
  }

  std::vector<ValueId> buffer_of_;  // for each value, the one that owns its memory
  Buffers results_;
};

}  // namespace

void insert_releases(plan::Function& function) {
  Buffers callers;
  Liveness(function).release_in(function.steps, callers);
}

}  // namespace kernelc::codegen
