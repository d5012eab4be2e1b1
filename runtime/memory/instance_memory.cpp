#include "runtime/memory/instance_memory.hpp"

#include <algorithm>

namespace kernelc::runtime {

size_t InstanceMemory::bytes_once_reserved(const Schedule& schedule, size_t workspace_bytes) const {
  size_t total = bytes() - workspace_.bytes + std::max(workspace_.bytes, workspace_bytes);
  for (const Derivation& derivation : schedule.derivations) {
    const auto held = derived_.find(derivation.step);
    total += derivation.bytes - std::min(derivation.bytes, held != derived_.end() ? held->second.bytes : 0);
  }
  return total;
}

bool InstanceMemory::holds(const Schedule& schedule, bool with_workspace) const {
  return bytes_once_reserved(schedule, with_workspace ? schedule.workspace_bytes : 0) == bytes();
}

size_t InstanceMemory::bytes() const {
  size_t total = workspace_.bytes;
  for (const auto& [step, held] : derived_) total += held.bytes;
  return total;
}

size_t InstanceMemory::room() const {
  return std::max<size_t>(bytes(), (bytes() + device_.available_memory()) / 4 * 3);
}

void InstanceMemory::grow(Buffer& buffer, size_t bytes, std::string_view purpose) const {
  if (bytes <= buffer.bytes) return;
  buffer = {};
  buffer = {device_.allocate_owned(bytes, purpose), bytes};
}

void InstanceMemory::reserve(const Schedule& schedule, bool with_workspace, size_t limit) {
  const size_t workspace_bytes = with_workspace ? schedule.workspace_bytes : 0;
  if (bytes_once_reserved(schedule, workspace_bytes) > limit) {
    workspace_ = {};
    std::erase_if(derived_, [&](const auto& held) {
      const auto needed = std::ranges::find(schedule.derivations, held.first, &Derivation::step);
      return needed == schedule.derivations.end() || needed->bytes != held.second.bytes;
    });
  }
  grow(workspace_, workspace_bytes, "of workspace (a lower workspace limit would need less)");
  for (const Derivation& derivation : schedule.derivations) {
    Derived& held = derived_[derivation.step];
    held.argument = derivation.argument;
    if (derivation.bytes > held.bytes) held.current = false;
    grow(held, derivation.bytes, "for what is derived from a bound argument");
  }
}

void InstanceMemory::describe_held(MemoryLimits& limits) const {
  limits.workspace = workspace_.bytes;
  limits.derivations.emplace();
  for (const auto& [step, held] : derived_) limits.derivations->push_back(step);
}

void InstanceMemory::mark_stale(size_t argument) {
  for (auto& [step, held] : derived_) held.current = held.current && held.argument != argument;
}

void InstanceMemory::drop(size_t argument) {
  std::erase_if(derived_, [&](const auto& held) { return held.second.argument == argument; });
}

void InstanceMemory::keep_for_graph() {
  kept_for_graphs_.insert(workspace_.memory);
  for (const auto& [step, held] : derived_) kept_for_graphs_.insert(held.memory);
}

}  // namespace kernelc::runtime
