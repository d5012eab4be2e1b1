#include "plugins/registry.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <set>
#include <stdexcept>

namespace kernelc::plugins {
namespace {

namespace fs = std::filesystem;

// Version 1.0's table ends here.
constexpr size_t kSmallestTable = offsetof(kc_plugin, launch) + sizeof(kc_plugin::launch);

void check_table(const kc_plugin* table) {
  if (table == nullptr) throw std::runtime_error("its kc_plugin_entry returned NULL");
  if (table->abi_major != KC_PLUGIN_ABI_MAJOR) {
    throw std::runtime_error(fmt::format("it was built for plugin ABI {}, but this runtime has ABI {}",
                                         table->abi_major, KC_PLUGIN_ABI_MAJOR));
  }
  const auto all_set = [](auto... functions) { return (... && (functions != nullptr)); };
  if (table->size < kSmallestTable ||
      !all_set(table->describe_target, table->supports, table->compile, table->list_devices, table->open_device,
               table->close_device, table->available_memory, table->allocate, table->release, table->copy,
               table->zero, table->synchronize, table->load, table->unload, table->opaque_size, table->scratch_size,
               table->launch)) {
    throw std::runtime_error("its table lacks a function");
  }
}

const kc_plugin* load(const fs::path& file) {
  namespace dll = boost::dll;
  // A plugin may have started threads, so its code must stay mapped.
  const auto mode =
      dll::load_mode::rtld_now | dll::load_mode::rtld_local | static_cast<dll::load_mode::type>(RTLD_NODELETE);
  const dll::shared_library library(file, mode);
  if (!library.has("kc_plugin_entry")) throw std::runtime_error(file.string() + " doesn't export kc_plugin_entry");
  const kc_plugin* table = library.get<decltype(kc_plugin_entry)>("kc_plugin_entry")();
  check_table(table);
  return table;
}

}  // namespace

const kc_plugin& Plugin::table() const {
  if (!rejection_.empty()) throw std::runtime_error(rejection_);
  const std::lock_guard lock(loading_);
  if (table_ == nullptr) table_ = load(manifest_.library);
  return *table_;
}

Registry::Registry(std::span<const fs::path> folders) {
  std::set<fs::path> seen;
  for (const fs::path& folder : folders) {
    std::error_code absent;
    if (!seen.insert(fs::canonical(folder, absent)).second) continue;
    std::set<fs::path> in_order;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
      if (entry.path().extension() == ".toml") in_order.insert(entry.path());
    }
    for (const fs::path& file : in_order) add(file);
  }
}

void Registry::add(const fs::path& manifest_file) {
  Manifest manifest{.name = manifest_file.stem()};
  std::string rejection;
  try {
    manifest = read_manifest(manifest_file);
  } catch (const std::runtime_error& problem) {
    rejection = problem.what();
  }
  for (const Plugin& earlier : plugins_) {
    if (rejection.empty() && earlier.rejection().empty() && earlier.manifest().name == manifest.name) {
      rejection = fmt::format("{} has the same name, and comes first", earlier.manifest_file().string());
    }
  }
  plugins_.emplace_back(manifest_file, std::move(manifest), std::move(rejection));
}

const Plugin* Registry::for_architecture(std::string_view architecture) const {
  const auto found = std::ranges::find_if(plugins_, [&](const Plugin& plugin) {
    return plugin.rejection().empty() && std::ranges::count(plugin.manifest().architectures, architecture) > 0;
  });
  return found == plugins_.end() ? nullptr : &*found;
}

fs::path own_folder() { return fs::canonical(boost::dll::this_line_location()).parent_path(); }

}  // namespace kernelc::plugins
