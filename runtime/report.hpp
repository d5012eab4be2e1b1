// What really ran in one call.
#pragma once

#include <algorithm>
#include <vector>

#include "runtime/counters.hpp"

namespace kernelc::runtime {

struct Report {
  struct Step {
    const plan::Launch* launch;
    const char* kernel;
    int64_t launches;  // over all its tiles and iterations
  };

  void add(const Step& step) {
    const auto found = std::ranges::find(steps, step.launch, &Step::launch);
    if (found == steps.end()) return steps.push_back(step);
    found->launches += step.launches;
  }

  std::vector<Step> steps;
  std::vector<Counters> counters;
  size_t workspace_bytes = 0;
  int64_t host_syncs = 0;
  int64_t replays = 0;
};

}  // namespace kernelc::runtime
