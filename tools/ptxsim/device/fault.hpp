// The one exception of the simulator. The entry points turn it into a result code and a report.
#pragma once

#include <cuda.h>
#include <fmt/format.h>

#include <stdexcept>
#include <string>

namespace kernelc::ptxsim {

class Fault : public std::runtime_error {
 public:
  Fault(CUresult result, const std::string& report) : std::runtime_error(report), result_(result) {}
  CUresult result() const { return result_; }

 private:
  CUresult result_;
};

// Rejects an argument of a driver call.
inline void require_argument(bool holds, const char* complaint) {
  if (!holds) throw Fault(CUDA_ERROR_INVALID_VALUE, complaint);
}

}  // namespace kernelc::ptxsim
