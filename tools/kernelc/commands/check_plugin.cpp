// kernelc check-plugin: the conformance suite. It runs in a child process, so that a crash is a finding too.
#include <dlfcn.h>
#include <fmt/ranges.h>
#include <kernelc/plugin.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>

#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/conformance/refusals.hpp"
#include "tools/kernelc/conformance/trial.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/text.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {
namespace {

namespace fs = std::filesystem;
using conformance::require_refusal;
using formats::Fault;

// As kc_context_describe gives it.
using PluginFacts = nlohmann::json;

PluginFacts find_plugin(const Context& context, const fs::path& path) {
  const auto machine = nlohmann::json::parse(context.describe());
  const bool is_manifest = path.extension() == ".toml";
  std::string unread;
  for (const PluginFacts& plugin : machine.at("plugins")) {
    std::error_code absent;
    if (fs::equivalent(plugin.at(is_manifest ? "manifest" : "library").get<std::string>(), path, absent)) {
      if (!plugin.at("rejected").is_null()) throw Fault("{}", plugin.at("rejected").get<std::string>());
      return plugin;
    }
    if (plugin.at("library").get<std::string>().empty()) unread += "; " + plugin.at("rejected").get<std::string>();
  }
  throw Fault("no manifest beside it names this library{}", unread);
}

// The runtime has loaded the library, and has checked the table.
const kc_plugin& table_of(const PluginFacts& plugin) {
  void* library = dlopen(plugin.at("library").get<std::string>().c_str(), RTLD_NOW | RTLD_NOLOAD);
  return *reinterpret_cast<decltype(&kc_plugin_entry)>(dlsym(library, "kc_plugin_entry"))();
}

void check_targets(const PluginFacts& plugin) {
  const kc_plugin& table = table_of(plugin);
  const kc_target_traits* traits = nullptr;
  for (const std::string& architecture : plugin.at("architectures").get<std::vector<std::string>>()) {
    kc_message why{};
    if (table.describe_target(architecture.c_str(), &traits, &why) != KC_PLUGIN_OK || traits == nullptr)
      throw Fault("it doesn't describe {}, which its manifest names: {}", architecture, why.text);
    const kc_op unknown{sizeof unknown, "kc.op_of_a_later_version"};
    require_refusal(table.supports(architecture.c_str(), &unknown, &why), why, "an op that it doesn't know");
  }
  kc_message why{};
  require_refusal(table.describe_target("no_such_architecture", &traits, &why), why, "an unknown architecture");
}

std::string backend_for(const PluginFacts& plugin) {
  const std::string backend = plugin.at("backend");
  if (!plugin.at("devices").empty())
    return fmt::format("{}:{}", backend, plugin.at("devices")[0].at("ordinal").get<int>());
  if (backend == "cuda") return "sim:" + plugin.at("architectures").at(0).get<std::string>();
  throw Fault("it has no device: {}", plugin.at("no_devices").get<std::string>());
}

void check_memory(const Device& device) {
  constexpr uintptr_t kAlignment = 256;
  for (const std::string sent : {"a", "some more bytes"}) {
    const std::shared_ptr<void> memory = device.allocate(sent.size());
    if (reinterpret_cast<uintptr_t>(memory.get()) % kAlignment != 0)
      throw Fault("its memory is not aligned to {} bytes", kAlignment);
    std::string received(sent.size(), '\0');
    device.upload(memory.get(), sent.data(), sent.size());
    device.download(received.data(), memory.get(), sent.size());
    if (received != sent) throw Fault("bytes that are copied to the device and back have changed");
  }
}

class Checklist {
 public:
  // The name comes first, so that a crash shows where it happened. The check may give a remark.
  bool check(std::string_view name, const std::function<std::string()>& run) {
    fmt::print("{:<31} ", name);
    flush_standard_output();
    try {
      const std::string remark = run();
      fmt::print("ok{}\n", remark.empty() ? "" : fmt::format(" ({})", remark));
      return true;
    } catch (const std::exception& failure) {
      fmt::print("FAILED: {}\n", failure.what());
      if (failures_++ == 0) first_failure_ = fmt::format("{}: {}", name, failure.what());
      return false;
    }
  }

  int conclude(const std::string& path) const {
    if (failures_ == 0) fmt::print("{} conforms\n", path);
    flush_standard_output();
    if (failures_ > 0)
      tell("error",
           fmt::format("{}: {} failed, first {}", path, formats::counted(failures_, "check"), first_failure_));
    return failures_ == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
  }

 private:
  size_t failures_ = 0;
  std::string first_failure_;
};

// Gives the bundle of each program that compiled.
std::vector<std::string> check_programs(Checklist& list, const Context& context, const Device& device) {
  std::vector<std::string> bundles;
  std::set<std::string> plan_ops;
  for (const conformance::TestProgram& program : conformance::test_programs()) {
    std::optional<Function> function;
    for (const conformance::Case& trial : conformance::cases_of(program)) {
      list.check(trial.name, [&] {
        if (!function) {
          bundles.push_back(compile_bundle(context, device, program));
          function.emplace(Program(context, bundles.back(), "case.kcb"), device);
        }
        conformance::Outcome outcome = run_trial(device, program, *function, trial);
        plan_ops.merge(outcome.plan_ops);
        return outcome.cpu_fallback.empty() ? "" : "on the cpu plugin, as " + outcome.cpu_fallback;
      });
    }
  }
  list.check("plan ops that it ran", [&] { return fmt::to_string(fmt::join(plan_ops, ", ")); });
  return bundles;
}

std::string check_strictness(const Context& context, const PluginFacts& plugin, const Device& device,
                             const std::string& backend, std::span<const std::string> bundles) {
  const kc_plugin& table = table_of(plugin);
  if (kc_plugin_opset(&table) == 0) return "not asked of opset 0";
  const bool is_simulated = backend.starts_with("sim:");
  const std::string simulator = is_simulated ? nlohmann::json::parse(context.describe()).at("simulator") : "";
  const size_t count = conformance::check_refusals(table, simulator, device.architecture(), bundles);
  return formats::counted(count, "refusal");
}

void run_checks(Checklist& list, const CheckPluginCall& call) {
  setenv("KERNELC_PLUGIN_PATH", fs::absolute(call.path).parent_path().c_str(), 1);
  const Context context({sizeof(kc_context_options), null_if_empty(call.config), "off"});
  PluginFacts plugin;
  std::optional<Device> device;
  std::string backend = call.backend;
  const auto load = [&] {
    plugin = find_plugin(context, call.path);
    return plugin.at("name").get<std::string>();
  };
  const auto open = [&] {
    if (backend.empty()) backend = backend_for(plugin);
    device.emplace(context, backend);
    if (device->plugin() != plugin.at("name").get<std::string>())
      throw Fault("{} belongs to plugin {}", device->name(), device->plugin());
    check_memory(*device);
    return device->name();
  };
  if (!list.check("loading", load)) return;
  list.check("targets", [&] { return check_targets(plugin), ""; });
  if (!list.check("a device and its memory", open)) return;
  const std::vector<std::string> bundles = check_programs(list, context, *device);
  list.check("what it does not read", [&] { return check_strictness(context, plugin, *device, backend, bundles); });
}

}  // namespace

int check_plugin_command(const CheckPluginCall& call) {
  if (!fs::is_regular_file(call.path))
    throw Fault("{}: there is no such file; name a plugin's manifest or its library", call.path);
  const pid_t child = fork();
  if (child == 0) {
    Checklist list;
    run_checks(list, call);
    return list.conclude(call.path);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) throw Fault("cannot start the checks: {}", std::strerror(errno));
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  fmt::print("FAILED\n");
  throw Fault("{}: the plugin crashed in the last check shown: {}", call.path, strsignal(WTERMSIG(status)));
}

}  // namespace kernelc::cli
