// The terms of a window, cut into runs that are contiguous in x, and into blocks that fit the caches.
#pragma once

#include "backends/common/ops/convolution/convolution.hpp"
#include "backends/cpu/core/kernels.hpp"

namespace kernelc::cpu {

using Window = std::array<backends::WindowForm::Axis, 3>;

// The axes of x and w.
inline constexpr int kWidthAxis = 3;
inline constexpr int kChannelAxis = 4;

// Some consecutive runs, and the same stretch of each.
struct TermBlock {
  int64_t first_run;
  int64_t runs;
  int64_t first_term;
  int64_t terms;
};

// A run is the channels of one tap. With few channels it is the taps along the width, of one channel. The blocks
// depend only on the op's attributes, and so does the order of every sum.
class Terms {
 public:
  static constexpr int64_t kMostRuns = 64;
  static constexpr int64_t kMostTerms = 576;

  // Where a run starts: its tap along each axis, and its channel.
  using Start = std::array<int64_t, 4>;

  Terms(const Window& window, int64_t channels, bool runs_along_width = false)
      : window_(window),
        along_width_(runs_along_width),
        runs_(window[0].taps * window[1].taps * (along_width_ ? channels : window[2].taps)),
        run_terms_(along_width_ ? window[2].taps : channels),
        block_runs_(even_block(runs_, divide_up(runs_, kMostRuns), 1)) {
    constexpr int64_t kUnit = 8;
    const int64_t most = round_down(kMostTerms / block_runs_, kUnit);
    block_terms_ = run_terms_ <= most ? run_terms_ : even_block(run_terms_, divide_up(run_terms_, most), kUnit);
    run_blocks_ = divide_up(runs_, block_runs_);
    count_ = run_blocks_ * (run_terms_ == 0 ? 1 : divide_up(run_terms_, block_terms_));
  }

  const Window& window() const { return window_; }
  int run_axis() const { return along_width_ ? kWidthAxis : kChannelAxis; }
  // There is a block even if there are no terms.
  int64_t blocks() const { return count_; }
  int64_t most_block_terms() const { return block_runs_ * block_terms_; }

  TermBlock block(int64_t number) const {
    const int64_t run = number % run_blocks_ * block_runs_;
    const int64_t term = number / run_blocks_ * block_terms_;
    return {run, lesser(block_runs_, runs_ - run), term, lesser(block_terms_, run_terms_ - term)};
  }

  Start start(const TermBlock& block, int64_t run) const {
    int64_t rest = block.first_run + run;
    Start start{0, 0, along_width_ ? block.first_term : 0, along_width_ ? 0 : block.first_term};
    for (int axis = along_width_ ? 1 : 2; axis >= 0; rest /= window_[axis--].taps)
      start[axis] = rest % window_[axis].taps;
    start[3] += rest;
    return start;
  }

 private:
  Window window_;
  bool along_width_;
  int64_t runs_;
  int64_t run_terms_;
  int64_t block_runs_;
  int64_t block_terms_;
  int64_t run_blocks_;
  int64_t count_;
};

}  // namespace kernelc::cpu
