#include "runtime/config/config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "plugins/toml_table.hpp"
#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

namespace fs = std::filesystem;
using plugins::TomlTable;

// A setting whose value is a string. With no choices, any is allowed.
struct StringSetting {
  const char* key;
  const char* variable;
  std::string Config::* member;
  std::vector<std::string_view> choices;

  // Empty if the value is allowed.
  std::string objection(std::string_view text) const {
    if (choices.empty() || std::ranges::count(choices, text) > 0) return {};
    return fmt::format("is \"{}\", but must be one of {}", text, fmt::join(choices, ", "));
  }
};

const std::vector<StringSetting> kStringSettings{
    {"backend", "KERNELC_BACKEND", &Config::backend, {}},
    {"fp64", "KERNELC_FP64", &Config::fp64, {"auto", "native", "int8", "fp8", "int64"}},
    {"accuracy", "KERNELC_ACCURACY", &Config::accuracy, {"standard", "exact", "normwise"}},
    {"variant", "KERNELC_VARIANT", &Config::variant, {}},
    {"log_level", "KERNELC_LOG_LEVEL", &Config::log_level, {"debug", "info", "warning", "off"}},
};

// An empty variable counts as unset.
const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

// kernelc's folder under one of the XDG base directories, or empty.
fs::path user_folder(const char* xdg_variable, const char* under_home) {
  if (const char* base = variable(xdg_variable)) return fs::path(base) / "kernelc";
  if (const char* home = variable("HOME")) return fs::path(home) / under_home / "kernelc";
  return {};
}

fs::path resolve(const fs::path& config_file, const std::string& written) {
  const char* home = variable("HOME");
  if (written.starts_with("~/") && home != nullptr) return fs::path(home) / written.substr(2);
  return (config_file.parent_path() / written).lexically_normal();
}

int64_t count_in(const TomlTable& table, const char* key) {
  const int64_t count = table.find<int64_t>(key).value_or(0);
  if (count < 0 || count > INT32_MAX) table.fail(key, "is out of range");
  return count;
}

constexpr const char* kNotBits = "must be a whole number from 8 to 64";
constexpr const char* kTwoContracts = "are two contracts; give only one";

bool is_bits(int64_t count) { return count >= 8 && count <= 64; }

void apply_file(Config& config, const fs::path& file, bool found_in_working_directory) {
  const TomlTable table = TomlTable::read(file);
  table.allow_only({"backend", "fp64", "accuracy", "bits", "log_level", "threads", "workspace_mib", "cache_dir",
                    "plugin_path", "device_table", "variant", "blas_summary"});
  // These settings choose code to load, and merely working in a downloaded folder must not run its code.
  if (found_in_working_directory) {
    constexpr std::string_view kRefusal =
        "is not taken from a file found in the working directory; name the file in KERNELC_CONFIG";
    if (table.has("plugin_path")) table.fail("plugin_path", kRefusal);
    if (table.has("cache_dir")) table.fail("cache_dir", kRefusal);
  }
  const fs::path& path = config.file.emplace(fs::absolute(file));
  for (const StringSetting& setting : kStringSettings) {
    const auto text = table.find<std::string>(setting.key);
    if (!text) continue;
    if (const std::string objection = setting.objection(*text); !objection.empty())
      table.fail(setting.key, objection);
    config.*setting.member = *text;
  }
  if (const auto bits = table.find<int64_t>("bits")) {
    if (!is_bits(*bits)) table.fail("bits", fmt::format("is {}, but {}", *bits, kNotBits));
    if (table.has("accuracy")) table.fail("bits", fmt::format("and 'accuracy' {}", kTwoContracts));
    config.bits = std::to_string(*bits);
  }
  config.blas_summary = table.find<bool>("blas_summary").value_or(false);
  config.threads = static_cast<int32_t>(count_in(table, "threads"));
  config.workspace_limit = static_cast<uint64_t>(count_in(table, "workspace_mib")) << 20;
  if (const auto folder = table.find<std::string>("cache_dir")) config.cache_dir = resolve(path, *folder);
  if (const auto devices = table.find<std::string>("device_table")) config.device_table = resolve(path, *devices);
  if (const auto folders = table.find<std::vector<std::string>>("plugin_path")) {
    for (const std::string& folder : *folders) config.plugin_path.push_back(resolve(path, folder));
  }
}

void apply_first_file(Config& config, const char* named) {
  if (named == nullptr) named = variable("KERNELC_CONFIG");
  if (named != nullptr) return apply_file(config, named, false);
  std::error_code unreadable;
  if (fs::exists("kernelc.toml", unreadable)) return apply_file(config, "kernelc.toml", true);
  const fs::path folder = user_folder("XDG_CONFIG_HOME", ".config");
  if (!folder.empty() && fs::exists(folder / "kernelc.toml", unreadable)) {
    apply_file(config, folder / "kernelc.toml", false);
  }
}

void apply_string(Config& config, const StringSetting& setting, const char* source, const char* text) {
  if (text == nullptr) return;
  if (const std::string objection = setting.objection(text); !objection.empty()) {
    fail(KC_ERROR_INVALID_CALL, "{} {}", source, objection);
  }
  config.*setting.member = text;
}

bool parse_flag(const char* name, std::string_view text) {
  for (const auto& [no, yes] : {std::pair("0", "1"), {"false", "true"}, {"off", "on"}, {"no", "yes"}}) {
    if (text == no || text == yes) return text == yes;
  }
  fail(KC_ERROR_INVALID_CALL, "{} is \"{}\", but must be 1 or 0", name, text);
}

// Slurm's comes last, since it is also set, to 0, for every rank that another launcher starts within a job.
int32_t read_local_rank() {
  for (const char* name : {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK",
                           "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "SLURM_LOCALID"}) {
    // PyTorch's programs set -1 for no rank.
    if (const char* rank = variable(name))
      return static_cast<int32_t>(std::clamp<long>(std::strtol(rank, nullptr, 10), 0, INT32_MAX));
  }
  return 0;
}

// A contract of either kind in the environment replaces one of either kind in the file.
void apply_contract_variables(Config& config) {
  const bool has_accuracy = variable("KERNELC_ACCURACY") != nullptr;
  if (has_accuracy) config.bits.clear();
  const char* text = variable("KERNELC_BITS");
  if (text == nullptr) return;
  char* end = nullptr;
  const int64_t bits = std::strtoll(text, &end, 10);
  if (*end != '\0' || !is_bits(bits)) fail(KC_ERROR_INVALID_CALL, "KERNELC_BITS is \"{}\", but {}", text, kNotBits);
  if (has_accuracy) fail(KC_ERROR_INVALID_CALL, "KERNELC_BITS and KERNELC_ACCURACY {}", kTwoContracts);
  config.accuracy = "standard";
  config.bits = std::to_string(bits);
}

void apply_environment(Config& config) {
  config.local_rank = read_local_rank();
  constexpr const char* kSummary = "KERNELC_BLAS_SUMMARY";
  if (const char* text = variable(kSummary)) config.blas_summary = parse_flag(kSummary, text);
  for (const StringSetting& setting : kStringSettings) {
    apply_string(config, setting, setting.variable, variable(setting.variable));
  }
  apply_contract_variables(config);
  if (const char* folder = variable("KERNELC_CACHE_DIR")) config.cache_dir = fs::absolute(folder);
  if (const char* folders = variable("KERNELC_PLUGIN_PATH")) {
    config.plugin_path.clear();
    std::istringstream list(folders);
    for (std::string folder; std::getline(list, folder, ':');) {
      // In PATH an empty entry means the working directory. Here it means nothing.
      if (!folder.empty()) config.plugin_path.push_back(fs::absolute(folder));
    }
  }
}

}  // namespace

const char* setting_of(const Config& config, std::string_view key) {
  if (key == "blas_summary") return config.blas_summary ? "true" : "false";
  if (key == "bits") return config.bits.c_str();
  if (key == "config_path") return config.file ? config.file->c_str() : "";
  if (key == "device_table") return config.device_table ? config.device_table->c_str() : "";
  const auto setting = std::ranges::find(kStringSettings, key, &StringSetting::key);
  return setting != kStringSettings.end() ? (config.*setting->member).c_str() : nullptr;
}

Config load_config(const char* file, const char* log_level) {
  Config config{.cache_dir = user_folder("XDG_CACHE_HOME", ".cache")};
  try {
    apply_first_file(config, file);
  } catch (const std::runtime_error& problem) {
    throw Error(KC_ERROR_INVALID_PROGRAM, problem.what());
  }
  apply_environment(config);
  apply_string(config, kStringSettings.back(), "the log level", log_level);
  return config;
}

}  // namespace kernelc::runtime
