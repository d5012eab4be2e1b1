// The line through some timings.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace kernelc::cli {

struct Timed {
  double batch;
  double seconds;
};

// By least squares of the relative errors, since the largest batches would otherwise decide the fixed cost too.
// Neither number is negative.
struct LineFit {
  // The batches must not be all alike.
  explicit LineFit(std::span<const Timed> times) {
    double bb = 0;
    double b1 = 0;
    double ones = 0;
    double bt = 0;
    double t1 = 0;
    for (const auto& [batch, seconds] : times) {
      bb += batch * batch / (seconds * seconds);
      b1 += batch / (seconds * seconds);
      ones += 1 / (seconds * seconds);
      bt += batch / seconds;
      t1 += 1 / seconds;
    }
    slope = std::clamp((bt * ones - t1 * b1) / (bb * ones - b1 * b1), 0.0, bt / bb);
    fixed = std::max((t1 - slope * b1) / ones, 0.0);
    if (slope == bt / bb) fixed = 0;
    for (const auto& [batch, seconds] : times)
      worst_error = std::max(worst_error, std::abs(at(batch) / seconds - 1));
  }

  double at(double batch) const { return slope * batch + fixed; }

  double slope;
  double fixed;
  double worst_error = 0;
};

}  // namespace kernelc::cli
