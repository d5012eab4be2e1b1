// Moving values to a device and back, and timing a call.
#include "tools/kernelc/execution.hpp"

#include <cstring>

#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/stopwatch.hpp"

namespace kernelc::cli {

Execution::Execution(Device device, Function function, const std::vector<Argument>& arguments,
                     uint64_t workspace_limit, const std::vector<formats::NamedDense>& states)
    : device_(std::move(device)),
      function_(std::move(function)),
      instance_(function_, workspace_limit),
      argument_slots_(arguments.size()),
      result_slots_(function_.result_count()) {
  for (size_t index = 0; index < arguments.size(); ++index) {
    const auto& [origin, tensor, pattern, bound] = arguments[index];
    const kc_parameter& parameter = function_.argument(index);
    argument_slots_[index] = {tensor.shape, origin, allocate(parameter, tensor.shape)};
    fill(index, tensor.bytes);
    kc_value value = value_of(parameter, argument_slots_[index]);
    if (pattern) value.pattern = place(parameter, *pattern);
    value.name = parameter.name;
    if (bound) {
      instance_.bind(value);
    } else {
      arguments_.push_back(value);
    }
  }
  place_results(arguments);
  write_states(states);
  instance_.compile(arguments_, results_);
  const Stopwatch stopwatch;
  instance_.prepare(arguments_);
  if (!patterns_.empty()) format_seconds_ = stopwatch.seconds();
  first_states_ = this->states();
}

const kc_pattern* Execution::place(const kc_parameter& parameter, const formats::Pattern& pattern) {
  const formats::DtypeInfo& type = info_of(pattern.indices.dtype);
  const std::string element(type.name);
  const kc_parameter vector{.name = parameter.name,
                            .kind = KC_VALUE_TENSOR,
                            .dtype = {kDLInt, static_cast<uint8_t>(8 * type.bytes), 1},
                            .element = element.c_str()};
  const auto upload = [&](const formats::Dense& indices, Slot& slot) {
    slot = {indices.shape, {}, allocate(vector, indices.shape)};
    device_.upload(slot.memory.data.get(), indices.bytes.data.get(), indices.bytes.size);
    return value_of(vector, slot).tensor;
  };
  PlacedPattern& placed = patterns_.emplace_back();
  placed.pattern = {sizeof(kc_pattern),
                    KC_SPARSE_CSR,
                    pattern.rows,
                    pattern.columns,
                    upload(pattern.offsets, placed.offsets),
                    upload(pattern.indices, placed.indices)};
  return &placed.pattern;
}

kc_value Execution::value_of(const kc_parameter& parameter, Slot& slot) const {
  const DLDevice place = parameter.kind == KC_VALUE_SCALAR ? DLDevice{kDLCPU, 0} : device_.location();
  const DLTensor tensor{slot.memory.data.get(), place, static_cast<int>(slot.shape.size()), parameter.dtype,
                        slot.shape.data()};
  return {sizeof(kc_value), parameter.kind, nullptr, null_if_empty(slot.origin), tensor};
}

formats::Bytes Execution::allocate(const kc_parameter& parameter, const formats::Shape& shape) const {
  const std::string purpose = fmt::format("'{}' ({})", parameter.name, type_text(dtype_of(parameter), shape));
  const size_t size = byte_size(dtype_of(parameter), shape);
  if (parameter.kind == KC_VALUE_SCALAR) return formats::allocate(size, purpose);
  if (device_.location().device_type == kDLCPU) formats::require_memory(size, purpose);
  try {
    return {std::static_pointer_cast<char>(device_.allocate(size)), size};
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}: {}", purpose, error.what()));
  }
}

void Execution::fill(size_t argument, const formats::Bytes& content) const {
  char* memory = argument_slots_[argument].memory.data.get();
  if (function_.argument(argument).kind == KC_VALUE_SCALAR) {
    std::memcpy(memory, content.data.get(), content.size);
  } else {
    device_.upload(memory, content.data.get(), content.size);
  }
}

void Execution::place_results(const std::vector<Argument>& arguments) {
  for (size_t index = 0; index < result_slots_.size(); ++index) {
    const kc_parameter& parameter = function_.result(index);
    Slot& slot = result_slots_[index];
    if (parameter.alias < 0) {
      slot.shape = instance_.result_shape(arguments_, index);
      slot.memory = allocate(parameter, slot.shape);
      if (parameter.pattern >= 0) slot.pattern = arguments[parameter.pattern].pattern;
    } else {
      slot = argument_slots_[parameter.alias];
      overwritten_.push_back({static_cast<size_t>(parameter.alias), arguments[parameter.alias].tensor.bytes});
    }
    results_.push_back(value_of(parameter, slot));
  }
}

void Execution::start_over() {
  if (!std::exchange(called_, true)) return;
  for (const auto& [argument, original] : overwritten_) fill(argument, original);
  write_states(first_states_);
}

std::string Execution::measure(int32_t repeat, bool tune) {
  // No exception may cross the C API.
  struct Restart {
    Execution& execution;
    std::exception_ptr failure;
  } restart{*this};
  const auto before_call = [](void* user) {
    auto& [execution, failure] = *static_cast<Restart*>(user);
    try {
      execution.start_over();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  std::string measured = instance_.measure(
      arguments_, results_, {sizeof(kc_measure_options), repeat, tune ? 1 : 0, before_call, &restart});
  if (restart.failure) std::rethrow_exception(restart.failure);
  return measured;
}

double Execution::call() {
  start_over();
  const Stopwatch stopwatch;
  instance_.launch(arguments_, results_);
  device_.synchronize();
  const double seconds = stopwatch.seconds();
  instance_.check_status();
  return seconds;
}

std::vector<formats::Result> Execution::results() const {
  std::vector<formats::Result> results;
  for (size_t index = 0; index < result_slots_.size(); ++index) {
    const kc_parameter& parameter = function_.result(index);
    const Slot& slot = result_slots_[index];
    formats::Dense array{dtype_of(parameter), slot.shape, slot.memory};
    if (results_[index].tensor.device.device_type != kDLCPU) {
      array = formats::zeros(array.dtype, array.shape);
      device_.download(array.bytes.data.get(), slot.memory.data.get(), slot.memory.size);
    }
    results.push_back({parameter.name, array, slot.pattern});
  }
  return results;
}

void Execution::write_states(const std::vector<formats::NamedDense>& states) {
  for (const auto& [name, history] : states) instance_.write_state(name, history.elements<float>());
}

std::vector<formats::NamedDense> Execution::states() {
  std::vector<formats::NamedDense> all;
  for (const kc_state& state : function_.states()) {
    all.push_back({state.name, formats::zeros(formats::Dtype::kF32, {static_cast<int64_t>(state.length)})});
    std::ranges::copy(instance_.read_state(state), all.back().array.elements<float>().begin());
  }
  return all;
}

}  // namespace kernelc::cli
