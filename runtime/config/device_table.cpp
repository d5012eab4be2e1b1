#include "runtime/config/device_table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "plugins/toml_table.hpp"
#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

using plugins::TomlTable;

constexpr std::string_view kBuiltInTable =
#include "devices.toml.inc"
    ;

struct Spec {
  const char* key;
  const char* name;
  double multiplier;
};

// An FP32 multiply-add is two operations and one instruction.
constexpr Spec kSpecs[] = {{"fp64_tflops", "fp64", 1e12},     {"int8_tops", "int8", 1e12},
                           {"fp8_tflops", "fp8", 1e12},       {"f16_tflops", "f16", 1e12},
                           {"fp32_tflops", "scalar", 0.5e12}, {"bandwidth_gbs", "bandwidth", 1e9},
                           {"launch_us", "launch", 1e-6}};

DeviceEntry read_entry(const TomlTable& table) {
  table.allow_only({"name", "architecture", "projection", "fp64_tflops", "int8_tops", "fp8_tflops", "f16_tflops",
                    "fp32_tflops", "bandwidth_gbs", "launch_us"});
  DeviceEntry entry{table.get<std::string>("name"), table.get<std::string>("architecture"),
                    table.find<bool>("projection").value_or(false)};
  for (const Spec& spec : kSpecs) {
    const auto cited = table.get<TomlTable>(spec.key);
    cited.allow_only({"value", "source"});
    const auto value = cited.get<double>("value");
    if (!std::isfinite(value) || value < 0) cited.fail("value", "must be finite and not negative");
    if (cited.get<std::string>("source").empty()) cited.fail("source", "is empty");
    entry.specs[spec.name] = value * spec.multiplier;
  }
  return entry;
}

void append_entries(const TomlTable& document, std::vector<DeviceEntry>& entries) {
  document.allow_only({"sources", "device"});
  for (const TomlTable& table : document.get<std::vector<TomlTable>>("device"))
    entries.push_back(read_entry(table));
}

std::string simplified(std::string_view name) {
  std::string kept;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) kept += static_cast<char>(std::tolower(letter));
  }
  return kept;
}

}  // namespace

DeviceTable::DeviceTable(const std::optional<std::filesystem::path>& user_table) {
  if (user_table) {
    in_context("the device table", KC_ERROR_INVALID_PROGRAM,
               [&] { append_entries(TomlTable::read(*user_table), entries_); });
  }
  append_entries(TomlTable::parse(kBuiltInTable, "devices.toml"), entries_);
}

const DeviceEntry& DeviceTable::named(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const DeviceEntry& entry : entries_) {
    if (simplified(entry.name) == simplified(name)) return entry;
    names.push_back(entry.name);
  }
  fail(KC_ERROR_INVALID_CALL, "unknown device \"{}\"; the device table has {}", name, fmt::join(names, ", "));
}

const DeviceEntry* DeviceTable::matching(std::string_view device_name, std::string_view architecture) const {
  const auto found = std::ranges::find_if(entries_, [&](const DeviceEntry& entry) {
    return entry.architecture == architecture &&
           simplified(device_name).find(simplified(entry.name)) != std::string::npos;
  });
  return found == entries_.end() ? nullptr : &*found;
}

const DeviceEntry& DeviceTable::nearest(const std::vector<std::string>& architectures) const {
  for (const std::string& architecture : architectures) {
    const auto found = std::ranges::find(entries_, architecture, &DeviceEntry::architecture);
    if (found != entries_.end()) return *found;
  }
  return named("cpu");
}

}  // namespace kernelc::runtime
