// What every op is built on: its interface, and the threads that share out its tasks.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <atomic>
#include <cfenv>
#include <memory>

#include "backends/common/checks.hpp"
#include "backends/cpu/core/threads.hpp"

namespace kernelc::cpu {

constexpr int64_t kDouble = sizeof(double);

// One op of a plan, on one machine. Its functions have the contracts of kc_plugin's.
class Operation {
 public:
  explicit Operation(const Machine& machine) : machine_(machine), kernels_(*machine.path.kernels) {}
  virtual ~Operation() = default;

  virtual size_t opaque_size(size_t /*output*/, const kc_operand& /*operand*/) const { return 0; }
  // Both throw if the operands don't fit each other.
  virtual size_t checked_scratch_size(const kc_launch& launch) const = 0;
  virtual void checked_run(const kc_launch& launch) const = 0;
  // Follows the op's name in the name of its kernel.
  virtual std::string_view kernel_suffix() const { return ""; }

 protected:
  const Machine machine_;
  const Kernels& kernels_;
};

// `Op` is one of the readers in backends/common, or a generated struct that needs no further rules.
template <class Op>
class OperationOf : public Operation {
 public:
  using Launch = typename Op::Launch;

  template <class Source>
  OperationOf(const Machine& machine, const Source& op) : Operation(machine), op_(op) {}

  size_t checked_scratch_size(const kc_launch& launch) const final {
    return scratch_size(backends::checked_launch(op_, launch));
  }
  void checked_run(const kc_launch& launch) const final { run(backends::checked_launch(op_, launch)); }

  virtual size_t scratch_size(const Launch& /*launch*/) const { return 0; }
  virtual void run(const Launch& launch) const = 0;

 protected:
  const Op op_;
};

// Every op of the plan has one, named make_ and the op's name with `_` for `.`. One that is missing is a link
// error.
using MakeOperation = std::unique_ptr<Operation>(const Machine& machine, const plugin::Op& op);

// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing, whatever the host has set.
class DefaultArithmetic {
 public:
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
#ifdef __x86_64__
  // <cfenv> would also swap the x87's state, which no kernel uses, and that takes as long as a small product.
  DefaultArithmetic() : host_(_mm_getcsr()) {
    if ((host_ & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK) _mm_setcsr(_MM_MASK_MASK);
  }
  ~DefaultArithmetic() {
    if (_mm_getcsr() != host_) _mm_setcsr(host_);
  }

 private:
  unsigned host_;
#else
  DefaultArithmetic() {
    std::fegetenv(&host_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&host_); }

 private:
  std::fenv_t host_{};
#endif
};

// For BAD_INDEX and BAD_OFFSET, from any thread. The lowest place is kept.
inline void note_fault(const kc_launch& launch, kc_counter counter, int64_t place) {
  if (launch.counters == nullptr) return;
  const std::atomic_ref<uint64_t> lowest(launch.counters[counter]);
  const uint64_t code = ~static_cast<uint64_t>(place);
  for (uint64_t seen = lowest; seen < code && !lowest.compare_exchange_weak(seen, code);) {
  }
}

// The threads of one launch, each with its own scratch. The scratch's size depends on shapes alone and grows
// with them. The count of threads also follows the host's limit, so no other size may depend on it.
class Team {
 public:
  // For an op that sizes its scratch freely. It leaves most of the smallest workspace, 64 MiB, to intermediates.
  static constexpr int64_t kScratchBudget = int64_t{16} << 20;

  // `cycles` is a rough count of the whole launch's work.
  Team(const Machine& machine, double cycles, int64_t scratch_each = 0, int64_t budget = kScratchBudget)
      : machine_(&machine), scratch_each_(round_up(scratch_each, kAlignment)) {
    const double worthwhile = lesser<double>(cycles / kCyclesForAThread, machine.most_threads());
    const int64_t wanted = greater<int64_t>(static_cast<int64_t>(worthwhile), 1);
    scratch_bytes_ = lesser(wanted * scratch_each_, greater(budget, scratch_each_));
    size_ = scratch_each_ > 0 ? scratch_bytes_ / scratch_each_ : wanted;
    if (size_ > 1) size_ = lesser<int64_t>(size_, allowed_threads(machine));
  }

  int64_t size() const { return size_; }
  size_t scratch_bytes() const { return scratch_bytes_; }

  // Calls work(task, scratch) for every task, in no set order, and reports progress.
  template <class Work>
  void run(const kc_launch& launch, int64_t tasks, const Work& work) const {
    const int threads = static_cast<int>(lesser(size_, tasks));
    const int64_t grain = greater<int64_t>(tasks / (size_ * kTurns), 1);
    std::atomic<int64_t> next = 0;
    const auto take_turns = [&](int64_t thread) {
      char* scratch = static_cast<char*>(launch.scratch) + thread * scratch_each_;
      for (int64_t first = next.fetch_add(grain); first < tasks; first = next.fetch_add(grain)) {
        if (thread == 0 && launch.progress != nullptr) {
          launch.progress(launch.progress_user, static_cast<double>(first) / static_cast<double>(tasks));
        }
        for (int64_t task = first; task < lesser(first + grain, tasks); ++task) work(task, scratch);
      }
    };
    if (threads <= 1) return take_turns(0);
    const auto as_thread = [&](int thread) {
      const DefaultArithmetic arithmetic;
      take_turns(thread);
    };
    run_on_threads(*machine_, threads, ThreadWork(&as_thread));
  }

 private:
  static constexpr int64_t kAlignment = 256;
  // Waking a thread costs several microseconds.
  static constexpr double kCyclesForAThread = 50e3;
  // Enough for threads of unequal speed to finish together.
  static constexpr int64_t kTurns = 128;

  const Machine* machine_;
  int64_t scratch_each_;
  int64_t scratch_bytes_;
  int64_t size_;
};

// Numbers the blocks of a batch of matrices, along rows first.
class Grid {
 public:
  struct Place {
    int64_t batch;
    int64_t row;
    int64_t column;
  };

  Grid(const Shape& shape, int64_t height, int64_t width)
      : batches_(shape.batches),
        height_(height),
        width_(width),
        down_(divide_up(shape.rows, height)),
        across_(divide_up(shape.columns, width)) {}

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }
  int64_t count() const { return batches_ * down_ * across_; }
  Place operator[](int64_t block) const {
    return {block / across_ / down_, block / across_ % down_ * height_, block % across_ * width_};
  }

 private:
  int64_t batches_;
  int64_t height_;
  int64_t width_;
  int64_t down_;
  int64_t across_;
};

}  // namespace kernelc::cpu
