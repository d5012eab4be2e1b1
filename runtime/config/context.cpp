#include "runtime/config/context.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/api/fork_barrier.hpp"
#include "runtime/error.hpp"
#include "runtime/execute/trace.hpp"

namespace kernelc::runtime {
namespace {

std::atomic<int32_t> process_thread_limit;

std::vector<std::filesystem::path> plugin_folders(const Config& config) {
  std::vector<std::filesystem::path> folders = config.plugin_path;
  folders.push_back(plugins::own_folder() / "kernelc" / "plugins");
  return folders;
}

std::string_view view_of(const void* bytes, size_t length) { return {static_cast<const char*>(bytes), length}; }

}  // namespace

Context::Context(const kc_context_options& options)
    : config_(load_config(options.config_path, options.log_level)),
      log_(config_.log_level, options.log, options.log_user),
      cache_(config_.cache_dir),
      registry_(plugin_folders(config_)),
      device_table_(config_.device_table),
      host_{.size = sizeof(kc_host), .self = this} {
  host_.log = [](void* self, kc_plugin_log_level level, const char* message) {
    const int known = std::clamp<int>(level, KC_LOG_DEBUG, KC_LOG_WARNING);
    static_cast<Context*>(self)->log_.write(static_cast<kc_log_level>(known), message);
  };
  host_.cache_get = [](void* self, const void* key, size_t key_length, kc_bytes_sink sink, void* user) {
    return static_cast<Context*>(self)->cache_get(view_of(key, key_length), sink, user);
  };
  host_.cache_put = [](void* self, const void* key, size_t key_length, const void* value, size_t value_length) {
    static_cast<Context*>(self)->cache_put(view_of(key, key_length), view_of(value, value_length));
  };
  host_.thread_limit = [](void* /*self*/) { return process_thread_limit.load(); };
  host_.hold_off_forks = [](void* /*self*/) { hold_off_forks(); };
  host_.allow_forks = [](void* /*self*/) { allow_forks(); };
  start_tracing();
  for (const plugins::Plugin& plugin : registry_.plugins()) {
    if (plugin.rejection().empty()) continue;
    log_.write(KC_LOG_WARNING,
               fmt::format("plugin {} is not used: {}", plugin.manifest().name, plugin.rejection()));
  }
}

int Context::cache_get(std::string_view key, kc_bytes_sink sink, void* user) const noexcept {
  try {
    const std::optional<std::string> value = cache_.get(key);
    log_.write(KC_LOG_DEBUG, value ? "cache hit" : "cache miss");
    if (value) sink(user, value->data(), value->size());
    return value ? 1 : 0;
  } catch (const std::exception& problem) {
    log_.write(KC_LOG_DEBUG, problem.what());
    return 0;
  }
}

void Context::cache_put(std::string_view key, std::string_view value) noexcept {
  try {
    cache_.put(key, value);
  } catch (const std::exception& problem) {
    if (warned_about_cache_.test_and_set()) return;
    log_.write(KC_LOG_WARNING, fmt::format("compiled kernels are not being cached: {}", problem.what()));
  }
}

const plugins::Plugin& Context::plugin_for(std::string_view architecture) const {
  if (const plugins::Plugin* plugin = registry_.for_architecture(architecture)) return *plugin;
  std::vector<std::string> known;
  for (const plugins::Plugin& plugin : registry_.plugins()) {
    if (plugin.rejection().empty()) std::ranges::copy(plugin.manifest().architectures, std::back_inserter(known));
  }
  fail(KC_ERROR_INVALID_CALL, "no plugin has the architecture \"{}\"; the installed ones have {}", architecture,
       known.empty() ? "none" : fmt::to_string(fmt::join(known, ", ")));
}

const kc_plugin& table_of(const plugins::Plugin& plugin) {
  return *in_context(fmt::format("plugin {} can't be loaded", plugin.manifest().name), KC_ERROR_UNAVAILABLE,
                     [&] { return &plugin.table(); });
}

void limit_threads(int32_t threads) { process_thread_limit = threads; }

std::filesystem::path simulator_path() {
  const std::filesystem::path library = plugins::own_folder() / "libptxsim.so";
  return std::filesystem::exists(library) ? library : "";
}

}  // namespace kernelc::runtime
