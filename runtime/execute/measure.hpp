// Times each launch of a call, and tunes the choice among a plugin's variants.
#pragma once

#include <vector>

#include "runtime/execute/instance.hpp"

namespace kernelc::runtime {

// The launches of one step on one set of shapes.
struct Measurement {
  ScheduledLaunch first;

  int64_t count = 0;
  VariantChoice choice;
  // The median time of all `count`: for each variant, or in one entry if there are none. Negative if it wasn't
  // timed.
  std::vector<double> seconds;
};

struct Measurements {
  std::vector<Measurement> steps;  // in the order in which they first ran
  double seconds = 0;              // the median of whole calls
};

// As kc_instance_measure.
Measurements measure(Instance& instance, const kc_call& call, const kc_measure_options& options);

}  // namespace kernelc::runtime
