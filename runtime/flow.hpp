// The order in which a schedule's launches run.
#pragma once

#include <string>
#include <vector>

#include "runtime/values.hpp"

namespace kernelc::runtime {

struct Flow {
  enum class Kind {
    kLaunches,  // the schedule's, from `first` to `end`
    kRepeat,    // all parts in order, `count` times
    kBranch,    // part 0 if the condition holds, and else part 1
    kWhile,     // parts 0 and 1 in turn, each only if its condition holds. If it stops after part 0, then part 2
  };

  static Flow launches(size_t first, size_t end);
  static Flow sequence(std::vector<Flow> parts);
  static Flow repeat(int64_t count, const Flow& body);
  static Flow decided_by(Kind kind, std::vector<Placed> conditions, std::vector<Flow> parts, std::string location);

  Kind kind = Kind::kLaunches;
  size_t first = 0;
  size_t end = 0;
  int64_t count = 1;
  std::vector<Flow> parts{};
  std::vector<Placed> conditions{};

  double length = 0;       // in launches. Where the device decides, each part counts once
  std::string waits_at{};  // where and why it first waits for the device, if it does
};

}  // namespace kernelc::runtime
