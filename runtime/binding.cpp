#include "runtime/binding.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/layout.hpp"
#include "runtime/sized_struct.hpp"

namespace kernelc::runtime {
namespace {

// With any of the tensors that a host's value holds in the device's memory.
bool overlaps(const kc_operand& tensor, const Given& given) {
  const kc_operand& operand = given.operand;
  if (operand.kind != KC_OPERAND_SPARSE)
    return operand.kind == KC_OPERAND_TENSOR && runtime::overlaps(tensor, operand);
  const auto overlaps_indices = [&](int64_t count, const void* data) {
    return runtime::overlaps(
        tensor,
        {.element = operand.element, .rank = 1, .shape = {count}, .strides = {1}, .data = const_cast<void*>(data)});
  };
  return overlaps_indices(row_index_count(operand), operand.rows) ||
         overlaps_indices(operand.shape[2], operand.data) ||
         (given.entries.rank > 0 && runtime::overlaps(tensor, given.entries));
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
  const auto first_missing = [&] { return std::ranges::find(matched, false, &Given::present) - matched.begin(); };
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
