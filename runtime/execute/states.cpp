#include "runtime/execute/states.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/error.hpp"

namespace kernelc::runtime {

States::States(const Function& function) : function_(function) {
  const Device& device = function.device();
  for (const kc_state& state : function.states()) {
    memory_.push_back(device.allocate_owned(state.length * sizeof(float), "for a history of scales"));
    device.zero(memory_.back().get(), state.length * sizeof(float), nullptr);
  }
  // The first call may come on any stream.
  if (!memory_.empty()) device.synchronize(nullptr);
}

void* States::find(const char* name, size_t length) const {
  const std::vector<plan::State>& states = function_.body().states;
  const auto found = std::ranges::find(states, std::string_view(name), &plan::State::name);
  if (found == states.end()) fail(KC_ERROR_INVALID_VALUE, "@{} has no state '{}'", function_.body().name, name);
  if (std::cmp_not_equal(found->length, length))
    fail(KC_ERROR_INVALID_VALUE, "state '{}' holds {} values, not {}", name, found->length, length);
  return data(found - states.begin());
}

void States::read(const char* name, std::span<float> values, void* stream) const {
  function_.device().copy(values.data(), find(name, values.size()), values.size_bytes(), KC_COPY_TO_HOST, stream);
}

void States::write(const char* name, std::span<const float> values, void* stream) const {
  void* memory = find(name, values.size());
  const auto bad =
      std::ranges::find_if(values, [](float value) { return std::signbit(value) || !std::isfinite(value); });
  if (bad != values.end()) {
    fail(KC_ERROR_INVALID_VALUE, "state '{}' holds finite magnitudes, but value {} is {}", name,
         bad - values.begin(), *bad);
  }
  function_.device().copy(memory, values.data(), values.size_bytes(), KC_COPY_TO_DEVICE, stream);
}

}  // namespace kernelc::runtime
