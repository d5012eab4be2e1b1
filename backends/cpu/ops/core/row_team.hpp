// Shares rows among threads, for ops in which a row is costly and there may be one row or millions.
#pragma once

#include <algorithm>

#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {

// The threads that work on one row. By default that is the calling thread alone.
class RowThreads {
 public:
  RowThreads() = default;
  RowThreads(const Team& team, const kc_launch& launch) : team_(&team), launch_(&launch) {}

  int64_t size() const { return team_ == nullptr ? 1 : team_->size(); }

  // Calls work(task) for every task, in no set order.
  template <class Work>
  void run(int64_t tasks, const Work& work) const {
    if (team_ != nullptr && tasks > 1) return team_->run(*launch_, tasks, [&](int64_t task, char*) { work(task); });
    for (int64_t task = 0; task < tasks; ++task) work(task);
  }

 private:
  const Team* team_ = nullptr;
  const kc_launch* launch_ = nullptr;
};

class RowTeam {
 public:
  // `cycles` is a rough count of the work on all rows.
  RowTeam(const Machine& machine, double cycles, int64_t scratch_of_a_row)
      : machine_(machine), cycles_(cycles), team_(machine, cycles, scratch_of_a_row) {}

  size_t scratch_bytes() const { return team_.scratch_bytes(); }

  // Calls work(row, threads, scratch) for every row. Each thread takes rows of its own, unless the rows are too few
  // or their scratch is too large for that. All threads then work on one row after another, if `most_threads` of
  // them can share a row.
  template <class Work>
  void run(const kc_launch& launch, int64_t rows, int64_t most_threads, const Work& work) const {
    if (rows == 0) return;
    const Team whole(machine_, cycles_ / static_cast<double>(rows));
    if (std::min(whole.size(), most_threads) <= std::min(team_.size(), rows))
      return team_.run(launch, rows, [&](int64_t row, char* scratch) { work(row, RowThreads(), scratch); });
    kc_launch silent = launch;
    silent.progress = nullptr;
    for (int64_t row = 0; row < rows; ++row) {
      if (launch.progress != nullptr)
        launch.progress(launch.progress_user, static_cast<double>(row) / static_cast<double>(rows));
      work(row, RowThreads(whole, silent), static_cast<char*>(launch.scratch));
    }
  }

 private:
  const Machine& machine_;
  double cycles_;
  Team team_;
};

}  // namespace kernelc::cpu
