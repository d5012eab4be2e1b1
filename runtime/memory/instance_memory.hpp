// The device memory that an instance holds: its workspace, and what it has derived from bound arguments.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "runtime/schedule/scheduler.hpp"

namespace kernelc::runtime {

class InstanceMemory {
 public:
  struct Buffer {
    std::shared_ptr<void> memory;
    size_t bytes = 0;

    std::byte* data() const { return static_cast<std::byte*>(memory.get()); }
  };

  struct Derived : Buffer {
    size_t argument = 0;
    bool current = false;  // it holds what the argument's present binding gives
  };

  explicit InstanceMemory(const Device& device) : device_(device) {}

  // Allocates what the schedule needs and isn't held. What it doesn't need is dropped only to stay within `limit`.
  void reserve(const Schedule& schedule, bool with_workspace, size_t limit);

  // Whether `reserve` would allocate nothing.
  bool holds(const Schedule& schedule, bool with_workspace) const;
  size_t bytes() const;
  // The most that the instance should hold, by what the device has free now.
  size_t room() const;

  // The limits under which a schedule needs nothing more.
  void describe_held(MemoryLimits& limits) const;

  const Buffer& workspace() const { return workspace_; }
  Derived& derived(const plan::Once* step) { return derived_.at(step); }

  // The memory stays for the next binding.
  void mark_stale(size_t argument);
  void drop(size_t argument);

  // A host's graph has the addresses of what is held now, so that is not freed when it is replaced or dropped.
  void keep_for_graph();

 private:
  size_t bytes_once_reserved(const Schedule& schedule, size_t workspace_bytes) const;
  void grow(Buffer& buffer, size_t bytes, std::string_view purpose) const;

  const Device& device_;
  Buffer workspace_;
  std::map<const plan::Once*, Derived> derived_;
  std::set<std::shared_ptr<void>> kept_for_graphs_;
};

}  // namespace kernelc::runtime
