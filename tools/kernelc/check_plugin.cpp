// kernelc check-plugin: the conformance suite. It runs in a child process, so that a crash is a finding too.
#include <dlfcn.h>
#include <kernelc/plugin.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>

#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/conformance/trial.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/text.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {
namespace {

namespace fs = std::filesystem;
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

void require_refusal(kc_plugin_status status, const kc_message& why, std::string_view asked) {
  if (status != KC_PLUGIN_UNSUPPORTED) throw Fault("it must answer KC_PLUGIN_UNSUPPORTED to {}", asked);
  if (why.text[0] == '\0') throw Fault("it gives no reason for refusing {}", asked);
}

void check_targets(const PluginFacts& plugin) {
  // The runtime has loaded it, and has checked its table.
  void* library = dlopen(plugin.at("library").get<std::string>().c_str(), RTLD_NOW | RTLD_NOLOAD);
  const kc_plugin& table = *reinterpret_cast<decltype(&kc_plugin_entry)>(dlsym(library, "kc_plugin_entry"))();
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
    fmt::print("{:<32}", name);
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

void run_checks(Checklist& list, const CheckPluginCall& call) {
  setenv("KERNELC_PLUGIN_PATH", fs::absolute(call.path).parent_path().c_str(), 1);
  const Context context({sizeof(kc_context_options), null_if_empty(call.config), "off"});
  PluginFacts plugin;
  std::optional<Device> device;
  const auto load = [&] {
    plugin = find_plugin(context, call.path);
    return plugin.at("name").get<std::string>();
  };
  const auto open = [&] {
    device.emplace(context, call.backend.empty() ? backend_for(plugin) : call.backend);
    if (device->plugin() != plugin.at("name").get<std::string>())
      throw Fault("{} belongs to plugin {}", device->name(), device->plugin());
    check_memory(*device);
    return device->name();
  };
  if (!list.check("loading", load)) return;
  list.check("targets", [&] { return check_targets(plugin), ""; });
  if (!list.check("a device and its memory", open)) return;
  for (const conformance::Case& trial : conformance::cases()) {
    list.check(trial.name, [&] {
      const std::string handover = run_trial(context, *device, trial);
      return handover.empty() ? "" : "on the cpu plugin, as " + handover;
    });
  }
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
