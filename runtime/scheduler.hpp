// Turns a plan and the shapes of one call into a list of launches and their flow: it checks sizes, takes each
// select's choice, cuts tiles to fit, and places buffers. Nothing here touches the device.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "runtime/flow.hpp"
#include "runtime/tile_sizes.hpp"

namespace kernelc::runtime {

struct ScheduledLaunch {
  const plan::Launch* step;
  std::vector<Placed> operands;  // inputs, then outputs
  std::vector<int64_t> parameters;
  size_t scratch_offset = 0;
  int32_t variant = 0;
};

// The launches of a plan::Once. Their values and their scratch share one buffer, which the instance keeps.
struct Derivation {
  const plan::Once* step;
  size_t argument;
  size_t bytes;
  std::vector<ScheduledLaunch> launches;
};

// What a schedule settled. Taken over as they are, these suit any smaller shapes in no more memory. Settling afresh
// may not: a buffer that just fitted in a gap no longer does when the gap has shrunk.
struct Decisions {
  struct Room {
    size_t offset;
    size_t bytes;
  };
  std::map<const plan::Select*, const plan::Select::Alternative*> alternatives;
  std::map<const plan::Tile*, TileSizes> tiles;
  std::set<const plan::Once*> kept;
  std::map<const void*, Room> rooms;  // of each Allocate, and of each Launch's scratch, in its first tile
};

struct Schedule {
  Decisions decisions;
  std::vector<Derivation> derivations;
  std::vector<ScheduledLaunch> launches;
  Flow flow;
  size_t workspace_bytes = 0;
  std::map<size_t, uint64_t> scalars;  // by argument, those that it depends on

  size_t total_bytes() const;  // derived memory included
};

struct MemoryLimits {
  size_t workspace = 0;
  size_t total = 0;  // derived memory included
  // If set, only these may be used, since no more memory may be allocated.
  std::optional<std::vector<const plan::Once*>> derivations;

  const Decisions* known_to_fit = nullptr;  // made for shapes no smaller

  bool operator==(const MemoryLimits&) const = default;
};

// With no results, they are taken to be row-major. Throws KC_ERROR_OUT_OF_MEMORY if no tiling fits the limits.
Schedule make_schedule(const Function& function, std::span<const Given> arguments, std::span<const Given> results,
                       const MemoryLimits& limits);

// The same, but gives nothing if none fits.
std::optional<Schedule> try_schedule(const Function& function, std::span<const Given> arguments,
                                     std::span<const Given> results, const MemoryLimits& limits);

std::vector<kc_operand> result_shapes(const Function& function, std::span<const Given> arguments);

// Points `launch` at the operands, through `pointers`. The rest of it is the caller's to fill.
void describe_launch(const ScheduledLaunch& scheduled, std::vector<const kc_operand*>& pointers, kc_launch& launch);

}  // namespace kernelc::runtime
