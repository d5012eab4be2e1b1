// NVTX ranges in the domain "kernelc", which profilers such as Nsight Systems show.
#pragma once

#include <string>

namespace kernelc::runtime {

// Sets NVTX up. The first range would do so too, but a fork may interrupt a launch.
void start_tracing();

class TraceRange {
 public:
  explicit TraceRange(const std::string& name);
  ~TraceRange();
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
};

}  // namespace kernelc::runtime
