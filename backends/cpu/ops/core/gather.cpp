// The op `gather`.
#include "backends/common/ops/core/gather.hpp"
#include "backends/cpu/core/patches.hpp"
#include "backends/cpu/core/strided_copy.hpp"

namespace kernelc::cpu {
namespace {

class Gather : public OperationOf<backends::GatherOp> {
 public:
  using OperationOf::OperationOf;

  void run(const Launch& launch) const override {
    backends::Gathered tensors{};
    const Patches patches = Patches::fitting(backends::GatherOp::bind(launch, tensors));
    team_for(machine_, backends::shape_of(launch.out), 1, 0).run(launch, patches.tasks(), [&](int64_t task, char*) {
      patches.each(task, [&](const Patch& patch) {
        // The places that share an index are copied together.
        const int64_t width = tensors.position.strides[kColumnAxis] == 0 ? patch.columns : 1;
        for (int64_t row = 0; row < patch.rows; ++row) {
          Place place = patch.first;
          place.at[kRowAxis] += row;
          for (int64_t column = 0; column < patch.columns; column += width, place.at[kColumnAxis] += width)
            copy_run(tensors, place, width, launch);
        }
      });
    });
  }

 private:
  void copy_run(const backends::Gathered& tensors, const Place& first, int64_t count, const Launch& launch) const {
    const int64_t index = op_.types.indices.element == KC_ELEMENT_I32 ? *first.in<int32_t>(tensors.indices)
                                                                      : *first.in<int64_t>(tensors.indices);
    const int bytes = op_.element_bytes;
    char* to = static_cast<char*>(tensors.out.data) + first.offset_in(tensors.out) * bytes;
    const Steps to_steps{0, tensors.out.strides[kColumnAxis]};
    if (index >= 0 && index < tensors.rows) {
      const int64_t offset = first.offset_in(tensors.table) + index * tensors.row_stride;
      return copy_strided(to, to_steps, static_cast<const char*>(tensors.table.data) + offset * bytes,
                          {0, tensors.table.strides[kColumnAxis]}, 1, count, bytes);
    }
    const uint64_t zero = 0;
    copy_strided(to, to_steps, &zero, {0, 0}, 1, count, bytes);
    note_fault(launch, KC_COUNTER_BAD_INDEX, first.offset_in(tensors.position));
  }
};

}  // namespace

std::unique_ptr<Operation> make_gather(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Gather>(machine, op);
}

}  // namespace kernelc::cpu
