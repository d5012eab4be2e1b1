// Turns a plan and the shapes of one call into a list of launches and their flow: it checks sizes, takes each
// select's choice, cuts tiles to fit, and places buffers. Nothing here touches the device.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "runtime/schedule/schedule.hpp"

namespace kernelc::runtime {

struct MemoryLimits {
  size_t workspace = 0;
  size_t total = 0;  // derived memory included
  size_t derived = SIZE_MAX;
  // If set, only these may be used, since no more memory may be allocated.
  std::optional<std::vector<const plan::Once*>> derivations;

  const Decisions* known_to_fit = nullptr;  // made for shapes no smaller

  bool operator==(const MemoryLimits&) const = default;
};

// It is called now and then while a long loop is checked, and may throw.
using Interruption = std::function<void()>;

// The arguments, the results and `known_to_fit` must stay as they are for as long as the schedule may be run.
// With no results, they are taken to be row-major. Throws KC_ERROR_OUT_OF_MEMORY if no tiling fits the limits.
Schedule make_schedule(const Function& function, std::span<const Given> arguments, std::span<const Given> results,
                       const MemoryLimits& limits, const Interruption& interrupt = {});

// The same, but gives nothing if none fits.
std::optional<Schedule> try_schedule(const Function& function, std::span<const Given> arguments,
                                     std::span<const Given> results, const MemoryLimits& limits,
                                     const Interruption& interrupt = {});

}  // namespace kernelc::runtime
