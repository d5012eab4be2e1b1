#include "bindings/blas/summary.hpp"

#include <fmt/format.h>

#include <cmath>

namespace kernelc::blas {

void Summary::count(const char* routine, const Call& call, Outcome outcome) {
  for (Counts* counts : {&routines_[routine], &all_}) {
    ++(outcome == Outcome::kDone ? counts->taken : outcome == Outcome::kDeclined ? counts->passed : counts->failed);
    counts->work += call.multiply_adds();
    if (outcome == Outcome::kDone) counts->work_taken += call.multiply_adds();
  }
}

std::vector<std::string> Summary::lines() const {
  const auto line = [](std::string_view name, const Counts& counts) {
    return fmt::format("{}: {} taken, {} passed on, {} failed; {:.3g} of {:.3g} multiply-adds taken", name,
                       counts.taken, counts.passed, counts.failed, counts.work_taken, counts.work);
  };
  std::vector<std::string> all;
  all.reserve(routines_.size() + 1);
  for (const auto& [routine, counts] : routines_) all.push_back(line(routine, counts));
  // It is rounded down, so that 100% means all.
  if (all_.work > 0)
    all.push_back(fmt::format("{}, which is {:.1f}%", line("in all", all_),
                              std::floor(all_.work_taken / all_.work * 1000) / 10));
  return all;
}

}  // namespace kernelc::blas
