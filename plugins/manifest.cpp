#include "plugins/manifest.hpp"

#include <fmt/format.h>
#include <kernelc/plugin.h>

#include "plugins/toml_table.hpp"

namespace kernelc::plugins {

// Unknown keys are allowed, since a later minor version may add some.
Manifest read_manifest(const std::filesystem::path& file) {
  const TomlTable table = TomlTable::read(file);
  if (const auto abi = table.get<int64_t>("abi"); abi != KC_PLUGIN_ABI_MAJOR) {
    table.fail("abi", fmt::format("is {}, but this runtime has plugin ABI {}", abi, KC_PLUGIN_ABI_MAJOR));
  }
  return {table.get<std::string>("name"),
          std::filesystem::absolute(file).parent_path() / table.get<std::string>("library"),
          table.get<std::string>("backend"), table.get<std::vector<std::string>>("architectures"),
          table.find<int64_t>("priority").value_or(0)};
}

}  // namespace kernelc::plugins
