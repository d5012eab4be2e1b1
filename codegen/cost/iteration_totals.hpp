// Gathers what `explain` says of each iteration of a loop, so that each of its ops is listed once.
#pragma once

#include <vector>

#include "plan/json_forms.hpp"

namespace kernelc::codegen {

class IterationTotals {
 public:
  // One iteration's ops. Those of one place, one plan and one method count as the same op.
  void add(const plan::Json& ops);

  // For a loop that runs so many times, or null if the data decides. An op's amounts are its means. Its shape, and
  // what else can't be added up, are those of its longest run.
  plan::Json ops(const plan::Json& times) const;

 private:
  struct Total {
    plan::Json longest;
    plan::Json sums;
    double runs = 0;
    bool varies = false;
  };

  std::vector<Total> totals_;
};

}  // namespace kernelc::codegen
