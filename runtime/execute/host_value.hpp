// Reads one value that a host gives, and checks it against its parameter.
#pragma once

#include <array>
#include <string>

#include "runtime/execute/function.hpp"

namespace kernelc::runtime {

// A host's value, copied, since the host keeps only its data alive.
struct Given {
  bool present = false;
  bool bound = false;
  kc_operand operand{};
  kc_operand entries{};              // a sparse argument's values
  std::array<uint64_t, 2> scalar{};  // a scalar's bytes
  std::string origin;

  std::byte* address() {
    return static_cast<std::byte*>(operand.kind == KC_OPERAND_SCALAR ? scalar.data() : operand.data);
  }
};

// Whether the data matters, or only types and shapes.
enum class Use { kShapes, kData };

// A std::runtime_error that is no Error holds the end of a sentence whose subject is the value.
void read_host_value(const Function& function, const plan::Parameter& parameter, const kc_value& value, Use use,
                     Given& given);

}  // namespace kernelc::runtime
