// The order in which a schedule's launches run.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/schedule/values.hpp"

namespace kernelc::runtime {

struct ScheduledLaunch;

struct ControlFlow {
  enum class Kind {
    kLaunches,  // the schedule's, from `first` to `end`
    kRepeat,    // all parts in order, `count` times
    kBranch,    // part 0 if the condition holds, and else part 1
    kWhile,     // parts 0 and 1 in turn, each only if its condition holds. If it stops after part 0, then part 2
    kAssert,    // nothing if the condition holds, and else the call fails with `fault`
    kDeferred,  // iterations of a loop, each of which is scheduled just before it runs
  };

  // Runs one iteration, whose flow counts among the launches that come with it. Both end with the iteration.
  using RunIteration = std::function<void(const ControlFlow&, std::span<ScheduledLaunch>)>;
  using Iterations = std::function<void(const RunIteration&)>;

  static ControlFlow launches(size_t first, size_t end);
  static ControlFlow sequence(std::vector<ControlFlow> parts);
  static ControlFlow repeat(int64_t count, const ControlFlow& body);
  static ControlFlow decided_by(Kind kind, std::vector<Placed> conditions, std::vector<ControlFlow> parts,
                                std::string location);

  bool is_empty() const { return length == 0 && waits_at.empty() && kind != Kind::kDeferred; }

  Kind kind = Kind::kLaunches;
  size_t first = 0;
  size_t end = 0;
  int64_t count = 1;
  std::vector<ControlFlow> parts{};
  std::vector<Placed> conditions{};
  std::string fault{};
  Iterations iterations{};

  double length = 0;       // in launches. Where the device decides, each part counts once
  std::string waits_at{};  // where and why it first waits for the device, if it does
};

}  // namespace kernelc::runtime
