// Counts who ran each routine's calls, and how much arithmetic they had.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bindings/blas/router.hpp"

namespace kernelc::blas {

class Summary {
 public:
  void count(const char* routine, const Call& call, Outcome outcome);
  // One for each routine, and then one for all.
  std::vector<std::string> lines() const;

 private:
  struct Counts {
    uint64_t taken = 0;
    uint64_t passed = 0;
    uint64_t failed = 0;
    double work_taken = 0;
    double work = 0;
  };

  std::map<std::string, Counts> routines_;
  Counts all_;
};

}  // namespace kernelc::blas
