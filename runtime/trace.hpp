// NVTX ranges in the domain "kernelc", which profilers such as Nsight Systems show.
#pragma once

#include <string>

namespace kernelc::runtime {

class TraceRange {
 public:
  explicit TraceRange(const std::string& name);
  ~TraceRange();
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
};

}  // namespace kernelc::runtime
