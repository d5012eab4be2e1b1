// What really ran in one call.
#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/execute/counters.hpp"

namespace kernelc::runtime {

struct Report {
  struct Step {
    const plan::Launch* launch;
    const char* kernel;
    int64_t launches;  // over all its tiles and iterations
  };

  void add(const Step& step) {
    size_t& place = places[step.launch];
    if (place < steps.size() && steps[place].launch == step.launch) {
      steps[place].launches += step.launches;
    } else {
      place = steps.size();
      steps.push_back(step);
    }
  }

  std::vector<Step> steps;
  // Where each was last put. It outlasts a call, so that the next allocates nothing.
  std::unordered_map<const plan::Launch*, size_t> places;
  std::vector<Counters> counters;
  size_t workspace_bytes = 0;
  int64_t host_syncs = 0;
  int64_t replays = 0;
};

}  // namespace kernelc::runtime
