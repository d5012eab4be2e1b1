// What everything else in the runtime shares: configuration, the log, the cache, plugins and the device table.
#pragma once

#include <kernelc/plugin.h>

#include <atomic>

#include "plugins/registry.hpp"
#include "runtime/bundle/cache.hpp"
#include "runtime/config/config.hpp"
#include "runtime/config/device_table.hpp"
#include "runtime/config/log.hpp"

namespace kernelc::runtime {

class Context {
 public:
  explicit Context(const kc_context_options& options);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const Config& config() const { return config_; }
  const Log& log() const { return log_; }
  const Cache& cache() const { return cache_; }
  const plugins::Registry& registry() const { return registry_; }
  const DeviceTable& device_table() const { return device_table_; }
  // What plugins borrow.
  const kc_host* host() const { return &host_; }

  // Throws if no plugin claims the architecture.
  const plugins::Plugin& plugin_for(std::string_view architecture) const;

 private:
  int cache_get(std::string_view key, kc_bytes_sink sink, void* user) const noexcept;
  void cache_put(std::string_view key, std::string_view value) noexcept;

  Config config_;
  Log log_;
  Cache cache_;
  plugins::Registry registry_;
  DeviceTable device_table_;
  kc_host host_;
  std::atomic_flag warned_about_cache_;
};

// Loads the plugin. Throws an Error that names it if it can't be used.
const kc_plugin& table_of(const plugins::Plugin& plugin);

// What every context answers to kc_host's thread_limit.
void limit_threads(int32_t threads);

// Empty if the simulator was not built.
std::filesystem::path simulator_path();

}  // namespace kernelc::runtime
