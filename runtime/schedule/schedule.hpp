// What the scheduler makes of one call: its launches, their order, and the memory that they need.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "runtime/schedule/control_flow.hpp"
#include "runtime/schedule/tile_sizes.hpp"

namespace kernelc::runtime {

struct ScheduledLaunch {
  const plan::Launch* step;
  std::vector<Placed> operands;  // inputs, then outputs
  std::vector<int64_t> parameters;
  size_t scratch_offset = 0;
  int32_t variant = 0;
  bool is_handed_over = false;
  std::string title;  // for profilers
};

// The launches of a plan::Once. Their values and their scratch share one buffer, which the instance keeps.
struct Derivation {
  const plan::Once* step;
  size_t argument;
  size_t bytes;
  std::vector<ScheduledLaunch> launches;
};

// A schedule's decisions. Reused unchanged, they fit any smaller shapes in no more memory. Deciding afresh may not:
// a buffer that just fitted in a gap no longer does when the gap has shrunk.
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

// A select's open alternatives, as they were predicted.
struct Choice {
  const plan::Select::Alternative* taken;
  std::vector<std::pair<double, const plan::Select::Alternative*>> by_seconds;
};

struct Schedule {
  Decisions decisions;
  std::vector<Derivation> derivations;
  std::vector<ScheduledLaunch> launches;  // of deferred iterations, only a sample that is in no flow
  ControlFlow flow;
  std::vector<Choice> choices;  // of the selects outside tiles
  size_t workspace_bytes = 0;
  std::map<size_t, uint64_t> scalars;  // by argument, those that it depends on

  size_t total_bytes() const;  // derived memory included
};

// Points `launch` at the operands, through `pointers`. The rest of it is the caller's to fill.
void describe_launch(const ScheduledLaunch& scheduled, std::vector<const kc_operand*>& pointers, kc_launch& launch);

}  // namespace kernelc::runtime
