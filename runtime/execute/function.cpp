#include "runtime/execute/function.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include <kernelc/elements.hpp>
#include "runtime/api/types.hpp"
#include "runtime/bundle/outdated.hpp"
#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

const CompiledTarget& find_target(const Program& program, const Device& device) {
  const CompiledTarget& target = program.target_for(device.info().architectures);
  if (!target.plan_fault.empty()) {
    fail(KC_ERROR_UNSUPPORTED, "{}: its plan, from {}, can't be read ({}); {}", program.label, program.producer,
         target.plan_fault, upgrade_advice(program));
  }
  return target;
}

// An outdated target runs if its plugin takes it, since the host may have no compiler.
Modules load_modules(const Program& program, const CompiledTarget& target,
                     const std::shared_ptr<const Device>& device) {
  const auto load = [&] {
    return in_context(program.label, KC_ERROR_FAILED, [&] { return Modules(device, target); });
  };
  const std::optional<std::string> why = why_outdated(device->context(), program, target);
  if (!why) return load();
  try {
    Modules modules = load();
    device->context().log().write(
        KC_LOG_WARNING, fmt::format("{}: {}, and runs as it was compiled, without the corrections since; {}",
                                    program.label, *why, upgrade_advice(program)));
    return modules;
  } catch (const Error& error) {
    fail(error.code(), "{}; {}", error.what(), upgrade_advice(program));
  }
}

const plan::Function& find_entry(const Program& program, const plan::Plan& plan, const char* entry) {
  std::vector<std::string_view> names;
  for (const plan::Function& function : plan.functions) {
    if (entry == nullptr ? plan.functions.size() == 1 : function.name == entry) return function;
    names.push_back(function.name);
  }
  if (names.empty()) fail(KC_ERROR_INVALID_PROGRAM, "{}: it has no public function", program.label);
  fail(KC_ERROR_INVALID_PROGRAM, "{}: {}; its public functions are {}", program.label,
       entry == nullptr ? "the entry must be named" : fmt::format("it has no function \"{}\"", entry),
       fmt::join(names, ", "));
}

const DeviceEntry& find_specs(const Device& device, const plan::Plan& plan) {
  const DeviceTable& table = device.context().device_table();
  const DeviceInfo& info = device.info();
  // A bundle may name an entry from a table that only the machine that compiled it has.
  const auto named = std::ranges::find(table.entries(), plan.device, &DeviceEntry::name);
  if (named != table.entries().end()) return *named;
  const DeviceEntry* own = table.matching(info.name, info.architectures.front());
  const DeviceEntry& entry = own != nullptr ? *own : table.nearest(info.architectures);
  if (own == nullptr || !plan.device.empty()) {
    device.context().log().write(plan.device.empty() ? KC_LOG_INFO : KC_LOG_WARNING,
                                 fmt::format("{} is not in the device table, so costs use the specs of {}",
                                             plan.device.empty() ? info.name : plan.device, entry.name));
  }
  return entry;
}

std::vector<kc_parameter> describe(const plan::Function& function, const std::vector<plan::Parameter>& parameters) {
  std::vector<kc_parameter> described;
  for (const plan::Parameter& parameter : parameters) {
    const plan::Type type = declared_type(function, parameter);
    kc_parameter& added = described.emplace_back(kc_parameter{.size = sizeof(kc_parameter),
                                                              .name = parameter.name.c_str(),
                                                              .kind = value_kind_of(type.kind),
                                                              .dtype = dlpack_type_of(type.element),
                                                              .element = element_info(type.element).name,
                                                              .rank = type.rank,
                                                              .alias = parameter.alias.value_or(-1),
                                                              .pattern = parameter.pattern.value_or(-1)});
    std::ranges::copy(parameter.shape, added.shape);
  }
  return described;
}

}  // namespace

Function::Function(std::shared_ptr<const Program> program, std::shared_ptr<const Device> device, const char* entry)
    : program_(std::move(program)),
      device_(std::move(device)),
      target_(find_target(*program_, *device_)),
      body_(find_entry(*program_, target_.plan, entry)),
      specs_(find_specs(*device_, target_.plan)),
      arguments_(describe(body_, body_.arguments)),
      results_(describe(body_, body_.results)),
      modules_(load_modules(*program_, target_, device_)) {
  for (const plan::State& state : body_.states) {
    states_.push_back({sizeof(kc_state), state.name.c_str(), static_cast<size_t>(state.length)});
  }
  upload_constants();
}

void Function::upload_constants() {
  static_assert(std::endian::native == std::endian::little);
  const auto upload = [&](std::string_view bytes) {
    std::shared_ptr<void> memory = device_->allocate_owned(bytes.size(), "for a constant");
    device_->copy(memory.get(), bytes.data(), bytes.size(), KC_COPY_TO_DEVICE, nullptr);
    return memory;
  };
  std::map<std::string_view, std::shared_ptr<void>> uploaded_blobs;
  for (const plan::Constant& constant : body_.constants) {
    if (const auto* name = std::get_if<std::string>(&constant.bits)) {
      std::shared_ptr<void>& memory = uploaded_blobs[*name];
      if (!memory) memory = upload(*plan().blobs.at(*name));
      constants_.push_back(memory);
      continue;
    }
    const int width = element_bytes(part_element(body_.values[constant.value].element));
    std::string bytes;
    for (const int64_t& bits : std::get<std::vector<int64_t>>(constant.bits))
      bytes.append(reinterpret_cast<const char*>(&bits), width);
    constants_.push_back(upload(bytes));
  }
}

}  // namespace kernelc::runtime
