// Reading the histories of delayed scaling, and checking that they are this function's.
#include "tools/kernelc/state_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "tools/kernelc/formats/convert.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/files/safetensors.hpp"

namespace kernelc::cli {
namespace {

using formats::Dtype;
using formats::Fault;

void require_same_names(const std::vector<std::string>& held, const std::vector<kc_state>& states) {
  std::vector<std::string> wanted;
  wanted.reserve(states.size());
  for (const kc_state& state : states) wanted.emplace_back(state.name);
  for (const std::string& name : held) {
    if (std::ranges::count(wanted, name) > 0) continue;
    throw Fault("it holds '{}', which is no state of this function; those are '{}'", name,
                fmt::join(wanted, "', '"));
  }
  for (const std::string& name : wanted) {
    if (std::ranges::count(held, name) == 0) throw Fault("it lacks the function's state '{}'", name);
  }
}

formats::Dense read_history(const formats::Safetensors& file, const kc_state& state) {
  const formats::Dense held = file.read(state.name);
  const formats::Shape shape{static_cast<int64_t>(state.length)};
  if (held.shape != shape) {
    throw Fault("'{}' is {}, but that state is {}", state.name, type_text(held.dtype, held.shape),
                type_text(Dtype::kF32, shape));
  }
  formats::Dense history = convert(held, Dtype::kF32);
  const std::span<float> values = history.elements<float>();
  const auto bad =
      std::ranges::find_if(values, [](float each) { return std::signbit(each) || !std::isfinite(each); });
  if (bad != values.end()) {
    throw Fault("'{}' must hold finite magnitudes, but value {} is {}", state.name, bad - values.begin(), *bad);
  }
  return history;
}

}  // namespace

std::vector<formats::NamedDense> read_state_file(const std::string& path, const Function& function) {
  return formats::at_place(path, [&] {
    const std::vector<kc_state> states = function.states();
    if (states.empty())
      throw Fault("the function has no state to keep, as none of its ops has scaling = \"delayed\"");
    std::vector<formats::NamedDense> histories;
    std::error_code absent;
    if (!std::filesystem::exists(path, absent)) return histories;
    const formats::Bytes bytes = formats::read_file(path);
    if (!formats::is_safetensors(bytes.text())) throw Fault("--state takes a .safetensors file, which this is not");
    const formats::Safetensors file(bytes);
    require_same_names(file.names(), states);
    for (const kc_state& state : states) histories.push_back({state.name, read_history(file, state)});
    return histories;
  });
}

void write_state_file(const std::string& path, std::span<const formats::NamedDense> histories,
                      const formats::Sink& sink) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return write_safetensors(histories, sink);
  update_safetensors(formats::read_file(path), histories, sink);
}

}  // namespace kernelc::cli
