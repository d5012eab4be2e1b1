// Settings from kernelc.toml and the environment. docs/reference/configuration.md lists them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kernelc::runtime {

struct Config {
  std::optional<std::filesystem::path> file;
  std::string backend = "auto";
  std::string fp64 = "auto";
  std::string accuracy = "standard";
  std::string bits;  // empty, or the contract in place of `accuracy`, which is then "standard"
  std::string log_level = "warning";
  std::string variant;
  bool blas_summary = false;
  int32_t local_rank = 0;  // among the processes that a launcher has started on this machine
  int32_t threads = 0;
  uint64_t workspace_limit = 0;
  std::filesystem::path cache_dir;  // empty if there is no home to keep one in
  std::vector<std::filesystem::path> plugin_path;
  std::optional<std::filesystem::path> device_table;
};

// As kc_context_setting.
const char* setting_of(const Config& config, std::string_view key);

// `file` and `log_level` are the host's, and may be null.
Config load_config(const char* file, const char* log_level);

}  // namespace kernelc::runtime
