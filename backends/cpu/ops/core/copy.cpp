// The op `copy`: a strided tensor of any rank and element, to another.
#include <cstring>

#include "backends/common/ops/core/copy.hpp"
#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {
namespace {

template <size_t Bytes>
void copy_elements(char* to, int64_t to_step, const char* from, int64_t from_step, int64_t count) {
  if (to_step == 1 && from_step == 1) {
    std::memmove(to, from, count * Bytes);
    return;
  }
  constexpr auto kBytes = static_cast<int64_t>(Bytes);
  for (int64_t i = 0; i < count; ++i) std::memmove(to + i * to_step * kBytes, from + i * from_step * kBytes, Bytes);
}

class Copy : public OperationOf<backends::CopyOp> {
 public:
  using OperationOf::OperationOf;

  // A task is a run along the last axis.
  void run(const Launch& launch) const override {
    constexpr int64_t kRun = 16384;
    const kc_operand& from = launch.x;
    const kc_operand& to = launch.out;
    const int last = to.rank - 1;
    const int64_t length = last < 0 ? 1 : to.shape[last];
    const int64_t from_step = last < 0 ? 1 : from.strides[last];
    const int64_t to_step = last < 0 ? 1 : to.strides[last];
    const int64_t runs = divide_up(length, kRun);
    int64_t lines = 1;
    for (int axis = 0; axis < last; ++axis) lines *= to.shape[axis];

    const int bytes = op_.element_bytes;
    const auto copy = bytes == 16  ? copy_elements<16>
                      : bytes == 8 ? copy_elements<8>
                      : bytes == 4 ? copy_elements<4>
                      : bytes == 2 ? copy_elements<2>
                                   : copy_elements<1>;
    Team(machine_, static_cast<double>(lines * length)).run(launch, lines * runs, [&](int64_t task, char*) {
      const int64_t first = task % runs * kRun;
      int64_t from_offset = first * from_step;
      int64_t to_offset = first * to_step;
      int64_t line = task / runs;
      for (int axis = last - 1; axis >= 0; line /= to.shape[axis--]) {
        from_offset += line % to.shape[axis] * from.strides[axis];
        to_offset += line % to.shape[axis] * to.strides[axis];
      }
      copy(static_cast<char*>(to.data) + to_offset * bytes, to_step,
           static_cast<const char*>(from.data) + from_offset * bytes, from_step, lesser(kRun, length - first));
    });
  }
};

}  // namespace

std::unique_ptr<Operation> make_copy(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Copy>(machine, op);
}

}  // namespace kernelc::cpu
