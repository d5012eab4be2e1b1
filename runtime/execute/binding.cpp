#include "runtime/execute/binding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/api/sized_struct.hpp"
#include "runtime/memory/layout.hpp"
#include "runtime/sparse/pattern.hpp"

namespace kernelc::runtime {
namespace {

// With any of the tensors that a host's value holds in the device's memory.
bool overlaps(const kc_operand& tensor, const Given& given) {
  const kc_operand& operand = given.operand;
  if (operand.kind != KC_OPERAND_SPARSE)
    return operand.kind == KC_OPERAND_TENSOR && runtime::overlaps(tensor, operand);
  const auto [rows, columns] = index_arrays(operand);
  return runtime::overlaps(tensor, rows) || runtime::overlaps(tensor, columns) ||
         (given.entries.rank > 0 && runtime::overlaps(tensor, given.entries));
}

bool is_laid_out_as(const DLTensor& tensor, const kc_operand& operand) {
  if (tensor.ndim != operand.rank || (tensor.ndim > 0 && tensor.shape == nullptr)) return false;
  int64_t row_major = 1;
  for (int axis = operand.rank - 1; axis >= 0; row_major *= operand.shape[axis--]) {
    const int64_t stride = tensor.strides != nullptr ? tensor.strides[axis] : row_major;
    if (tensor.shape[axis] != operand.shape[axis] || stride != operand.strides[axis]) return false;
  }
  return true;
}

// Null unless the value is that of `given` but for its address.
void* new_address(const kc_value& value, const kc_parameter& parameter, const Given& given, DLDevice place) {
  const DLTensor& tensor = value.tensor;
  const bool is_alike =
      value.size == sizeof value && value.kind == KC_VALUE_TENSOR && parameter.kind == KC_VALUE_TENSOR &&
      (value.name == nullptr || std::strcmp(value.name, parameter.name) == 0) && value.origin == nullptr &&
      given.origin.empty() && tensor.data != nullptr && given.operand.data != nullptr &&
      std::memcmp(&tensor.dtype, &parameter.dtype, sizeof tensor.dtype) == 0 &&
      tensor.device.device_type == place.device_type && tensor.device.device_id == place.device_id &&
      is_laid_out_as(tensor, given.operand);
  if (!is_alike) return nullptr;
  void* address = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  return (reinterpret_cast<uintptr_t>(address) & (tensor.dtype.bits / 8 - 1)) == 0 ? address : nullptr;
}

std::string names_of(const std::vector<plan::Parameter>& parameters) {
  std::vector<std::string_view> names;
  names.reserve(parameters.size());
  for (const plan::Parameter& parameter : parameters) names.push_back(parameter.name);
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

kc_value HostValues::operator[](size_t index) const {
  if (first == nullptr) fail(KC_ERROR_INVALID_CALL, "an array of values is NULL");
  const std::byte* place = reinterpret_cast<const std::byte*>(first) + index * first->size;
  return read_sized(reinterpret_cast<const kc_value*>(place), "kc_value");
}

size_t Binder::index_of(const Side& side, const char* name) const {
  if (name == nullptr) fail(KC_ERROR_INVALID_CALL, "the {} must be named", side.role);
  const auto found = std::ranges::find(side.parameters, std::string_view(name), &plan::Parameter::name);
  if (found == side.parameters.end()) {
    fail(KC_ERROR_INVALID_VALUE, "@{} has no {} '{}'; it has {}", function_.body().name, side.role, name,
         names_of(side.parameters));
  }
  return found - side.parameters.begin();
}

void Binder::take(const Side& side, size_t index, const kc_value& value, Use use, Given& given) const {
  const plan::Parameter& parameter = side.parameters[index];
  given.origin = value.origin != nullptr ? value.origin : "";
  try {
    read_host_value(function_, parameter, value, use, given);
  } catch (const Error&) {
    throw;
  } catch (const std::runtime_error& problem) {
    fail(KC_ERROR_INVALID_VALUE, "{} '{}'{} {}", side.role, parameter.name,
         given.origin.empty() ? "" : fmt::format(" ({})", given.origin), problem.what());
  }
  given.present = true;
}

size_t Binder::bind(const kc_value& argument) {
  const size_t index = index_of(arguments_side(), argument.name);
  for (const plan::Parameter& result : function_.body().results) {
    if (result.alias == index) {
      fail(KC_ERROR_INVALID_VALUE, "argument '{}' can't be bound, since result '{}' is written over it",
           argument.name, result.name);
    }
  }
  Given given{.bound = true};
  take(arguments_side(), index, argument, Use::kData, given);
  bound_[index] = std::move(given);
  return index;
}

size_t Binder::unbind(const char* name) {
  const size_t index = index_of(arguments_side(), name);
  bound_[index] = {};
  return index;
}

void Binder::match(const Side& side, HostValues values, Use use, std::vector<Given>& matched) const {
  for (size_t i = 0; i < values.count; ++i) {
    const kc_value value = values[i];
    if (value.name == nullptr) continue;
    const size_t index = index_of(side, value.name);
    if (matched[index].present) {
      fail(KC_ERROR_INVALID_VALUE, "{} '{}' is given twice, or is already bound", side.role, value.name);
    }
    take(side, index, value, use, matched[index]);
  }
  auto next = matched.begin();
  const auto first_missing = [&] {
    next = std::ranges::find(next, matched.end(), false, &Given::present);
    return next - matched.begin();
  };
  for (size_t i = 0; i < values.count; ++i) {
    const kc_value value = values[i];
    if (value.name != nullptr) continue;
    const size_t index = first_missing();
    if (index == matched.size()) {
      fail(KC_ERROR_INVALID_VALUE, "too many {}s: @{} has {}", side.role, function_.body().name,
           names_of(side.parameters));
    }
    take(side, index, value, use, matched[index]);
  }
  if (const size_t index = first_missing(); index < matched.size()) {
    fail(KC_ERROR_INVALID_VALUE, "{} '{}' of @{} is missing", side.role, side.parameters[index].name,
         function_.body().name);
  }
}

void Binder::match_arguments(HostValues values, Use use, std::vector<Given>& arguments) const {
  arguments = bound_;
  match(arguments_side(), values, use, arguments);
}

void Binder::match_results(HostValues values, std::vector<Given>& results) const {
  results.assign(function_.results().size(), {});
  match(results_side(), values, Use::kData, results);
}

Binder::Likeness Binder::rematch(const kc_call& call, std::vector<Given>& arguments,
                                 std::vector<Given>& results) const {
  const DLDevice place = function_.device().location();
  bool has_moved = false;
  const auto is_alike = [&](HostValues values, const std::vector<kc_parameter>& parameters,
                            std::vector<Given>& matched) {
    size_t taken = 0;
    for (size_t i = 0; i < matched.size(); ++i) {
      if (matched[i].bound) continue;
      if (taken == values.count || values.first == nullptr || values.first->size != sizeof(kc_value)) return false;
      void* address = new_address(values.first[taken++], parameters[i], matched[i], place);
      if (address == nullptr) return false;
      has_moved = std::exchange(matched[i].operand.data, address) != address || has_moved;
    }
    return taken == values.count;
  };
  if (!is_alike({call.arguments, call.argument_count}, function_.arguments(), arguments) ||
      !is_alike({call.results, call.result_count}, function_.results(), results)) {
    return Likeness::kOther;
  }
  return has_moved ? Likeness::kMoved : Likeness::kSame;
}

void Binder::check_places(const std::vector<Given>& arguments, const std::vector<Given>& results) const {
  const plan::Function& body = function_.body();
  for (size_t i = 0; i < results.size(); ++i) {
    const plan::Parameter& parameter = body.results[i];
    const kc_operand& result = results[i].operand;
    if (overlaps_itself(result)) {
      fail(KC_ERROR_INVALID_VALUE, "result '{}' has strides that put several elements in one place",
           parameter.name);
    }
    for (size_t j = 0; j < arguments.size(); ++j) {
      const kc_operand& argument = arguments[j].operand;
      if (parameter.alias == j && !is_same_tensor(result, argument)) {
        fail(KC_ERROR_INVALID_VALUE,
             "result '{}' is written in place, so it must be the tensor given for argument '{}'", parameter.name,
             body.arguments[j].name);
      }
      if (parameter.alias != j && overlaps(result, arguments[j])) {
        fail(KC_ERROR_INVALID_VALUE, "result '{}' overlaps argument '{}'; only kc.alias may write over an argument",
             parameter.name, body.arguments[j].name);
      }
    }
    for (size_t j = 0; j < i; ++j) {
      if (overlaps(result, results[j])) {
        fail(KC_ERROR_INVALID_VALUE, "results '{}' and '{}' overlap", body.results[j].name, parameter.name);
      }
    }
  }
}

void Binder::check_workspace(void* workspace, size_t bytes, const std::vector<Given>& arguments,
                             const std::vector<Given>& results) const {
  const kc_operand lent{.element = KC_ELEMENT_I1,
                        .rank = 1,
                        .shape = {static_cast<int64_t>(bytes)},
                        .strides = {1},
                        .data = workspace};
  const auto check = [&](const Side& side, const std::vector<Given>& values) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (overlaps(lent, values[i])) {
        fail(KC_ERROR_INVALID_VALUE, "the workspace overlaps {} '{}'", side.role, side.parameters[i].name);
      }
    }
  };
  check(arguments_side(), arguments);
  check(results_side(), results);
}

}  // namespace kernelc::runtime
