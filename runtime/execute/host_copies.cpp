#include "runtime/execute/host_copies.hpp"

#include <kernelc/elements.hpp>
#include "runtime/memory/layout.hpp"
#include "runtime/sparse/pattern.hpp"

namespace kernelc::runtime {
namespace {

constexpr size_t kCounterBytes = KC_COUNTER_COUNT * sizeof(uint64_t);

}  // namespace

HostCopies::HostCopies(const Device& device, const Device& cpu, const kc_launch& original,
                       std::span<const size_t> opaque_bytes, size_t scratch_bytes)
    : device_(device), cpu_(cpu), original_(original), opaque_bytes_(opaque_bytes), launch_(original) {
  for (const auto side :
       {std::span(original.inputs, original.input_count), {original.outputs, original.output_count}}) {
    for (const kc_operand* operand : side) operands_.push_back(copy_of(*operand, opaque_bytes[operands_.size()]));
  }
  for (const kc_operand& operand : operands_) pointers_.push_back(&operand);
  launch_.inputs = pointers_.data();
  launch_.outputs = pointers_.data() + original.input_count;
  launch_.scratch = allocate(scratch_bytes);
  if (original.counters != nullptr)
    launch_.counters = reinterpret_cast<uint64_t*>(download(original.counters, kCounterBytes));
  launch_.stream = nullptr;
}

std::byte* HostCopies::allocate(size_t bytes) {
  return static_cast<std::byte*>(
      memory_.emplace_back(cpu_.allocate_owned(bytes, "on the host, for an op that the cpu plugin runs")).get());
}

std::byte* HostCopies::download(const void* from, size_t bytes) {
  std::byte* copy = allocate(bytes);
  device_.copy(copy, from, bytes, KC_COPY_TO_HOST, original_.stream);
  return copy;
}

void HostCopies::upload(void* to, const void* from, size_t bytes) const {
  device_.copy(to, from, bytes, KC_COPY_TO_DEVICE, original_.stream);
}

kc_operand HostCopies::copy_of(kc_operand operand, size_t opaque_bytes) {
  if (operand.kind == KC_OPERAND_OPAQUE) {
    operand.data = download(operand.data, opaque_bytes);
  } else if (operand.kind == KC_OPERAND_SPARSE) {
    const size_t width = element_bytes(operand.element);
    operand.rows = download(operand.rows, index_arrays(operand)[0].shape[0] * width);
    operand.data = download(operand.data, operand.shape[2] * width);
  } else if (operand.kind == KC_OPERAND_TENSOR && !is_empty(operand)) {
    const auto [begin, end] = extent_of(operand);
    operand.data = download(static_cast<std::byte*>(operand.data) + begin, end - begin) - begin;
  }
  return operand;
}

void HostCopies::write_back() const {
  for (size_t i = 0; i < original_.output_count; ++i) {
    const kc_operand& output = *original_.outputs[i];
    auto* const to = static_cast<std::byte*>(output.data);
    const auto* const from = static_cast<const std::byte*>(launch_.outputs[i]->data);
    if (output.kind == KC_OPERAND_OPAQUE) {
      upload(to, from, opaque_bytes_[original_.input_count + i]);
    } else {
      for_each_run(output, [&](int64_t offset, size_t bytes) { upload(to + offset, from + offset, bytes); });
    }
  }
  if (original_.counters != nullptr) upload(original_.counters, launch_.counters, kCounterBytes);
}

}  // namespace kernelc::runtime
