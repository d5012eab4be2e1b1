// kernelc inspect, doctor and cache: what the runtime says of a bundle, of this machine and of its cache.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/text.hpp"
#include "tools/kernelc/model.hpp"

namespace kernelc::cli {
namespace {

using Json = nlohmann::json;
using formats::size_text;

void print_description(const std::string& description, bool as_json, void (*print_text)(const Json&)) {
  const Json json = Json::parse(description);
  if (as_json) {
    fmt::print("{}\n", json.dump(2));
  } else {
    print_text(json);
  }
}

std::string plain(const Json& value) {
  if (value.is_null()) return "none";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string joined(const Json& list, std::string (*text_of)(const Json&) = plain) {
  std::string text;
  for (const Json& item : list) text += (text.empty() ? "" : ", ") + text_of(item);
  return text;
}

std::string settings_text(const Json& object) {
  std::string text;
  for (const auto& [key, value] : object.items()) {
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", key, value.dump());
  }
  return text;
}

void print_field(std::string_view label, std::string_view value) {
  fmt::print("{:<13} {}\n", label, value.empty() ? "none" : value);
}

std::string parameter_text(const Json& parameter) {
  const Json alias = parameter.value("alias", Json());
  return fmt::format("{}: {}{}", plain(parameter.at("name")), plain(parameter.at("type")),
                     alias.is_null() ? "" : " in place of argument " + plain(alias));
}

void print_target(const Json& target) {
  fmt::print("\ntarget {} (plugin {})\n", plain(target.at("architecture")), plain(target.at("plugin")));
  for (const Json& function : target.at("functions")) {
    fmt::print("  @{}({}) -> ({})\n", plain(function.at("name")), joined(function.at("arguments"), parameter_text),
               joined(function.at("results"), parameter_text));
    for (const Json& op : function.at("source")) {
      fmt::print("    {}: {} {{{}}}\n", plain(op.at("location")), plain(op.at("op")),
                 settings_text(op.at("attributes")));
    }
  }
  for (const Json& file : target.at("files")) {
    fmt::print("  {:>10}  {}\n", size_text(file.at("bytes").get<double>()), plain(file.at("name")));
  }
}

void print_bundle(const Json& bundle) {
  print_field("source", plain(bundle.at("source_name")));
  print_field("made by", plain(bundle.at("producer")));
  print_field("format", plain(bundle.at("format")));
  print_field("options", settings_text(bundle.at("options")));
  for (const Json& target : bundle.at("targets")) print_target(target);
}

void print_plugin(const Json& plugin) {
  fmt::print("\nplugin {} ({})\n", plain(plugin.at("name")), plain(plugin.at("manifest")));
  if (!plugin.at("rejected").is_null()) {
    fmt::print("  rejected: {}\n", plain(plugin.at("rejected")));
    return;
  }
  fmt::print("  backend {}; compiles for {}\n", plain(plugin.at("backend")), joined(plugin.at("architectures")));
  for (const Json& device : plugin.at("devices")) {
    fmt::print("  device {}: {} ({}, {})\n", plain(device.at("ordinal")), plain(device.at("name")),
               plain(device.at("architecture")), size_text(device.at("memory_bytes").get<double>()));
  }
  if (!plugin.at("no_devices").is_null()) fmt::print("  no device: {}\n", plain(plugin.at("no_devices")));
}

std::string table_entry_text(const Json& device) {
  return fmt::format("{} ({}{})", plain(device.at("name")), plain(device.at("architecture")),
                     device.at("projection") == true ? ", a projection" : "");
}

void print_dependency(const Json& dependency) {
  std::string text;
  if (!dependency.at("version").is_null()) text = plain(dependency.at("version")) + " ";
  if (!dependency.at("path").is_null()) text += fmt::format("({})", plain(dependency.at("path")));
  if (!dependency.at("problem").is_null())
    text += (text.empty() ? "missing: " : ", but ") + plain(dependency.at("problem"));
  print_field(plain(dependency.at("name")), text);
}

void print_machine(const Json& machine) {
  const Json& config = machine.at("config");
  print_field("kernelc", plain(machine.at("version")));
  print_field("config file", plain(config.at("path")));
  for (const char* key : {"backend", "fp64", "accuracy"}) print_field(key, plain(config.at(key)));
  if (!config.at("bits").is_null()) print_field("bits", config.at("bits").dump());
  print_field("cache", plain(config.at("cache_dir")));
  print_field("plugin path", joined(config.at("plugin_path")));
  for (const Json& dependency : machine.at("dependencies")) print_dependency(dependency);
  print_field("simulator", plain(machine.at("simulator")));
  print_field("device table", joined(machine.at("device_table"), table_entry_text));
  for (const Json& plugin : machine.at("plugins")) print_plugin(plugin);
  if (machine.at("plugins").empty()) fmt::print("\nNo plugin was found, so nothing can be compiled or run.\n");
}

void print_cache(const Json& cache) {
  print_field("directory", plain(cache.at("directory")));
  print_field("entries", plain(cache.at("entries")));
  print_field("size", size_text(cache.at("bytes").get<double>()));
}

}  // namespace

void inspect_command(const Context& context, const std::string& path, bool as_json) {
  const Model model(path);
  if (!model.is_bundle())
    throw formats::Fault("{}: this is not a bundle; `kernelc compile` makes one from IR", path);
  print_description(model.load_bundle(context).describe(), as_json, print_bundle);
}

void doctor_command(const Context& context, bool as_json) {
  print_description(context.describe(), as_json, print_machine);
}

void cache_info_command(const Context& context, bool as_json) {
  print_description(context.describe_cache(), as_json, print_cache);
}

void cache_clear_command(const Context& context) {
  const Json before = Json::parse(context.describe_cache());
  context.clear_cache();
  fmt::print("removed {} ({}) from {}\n", formats::counted(before.at("entries").get<size_t>(), "file"),
             size_text(before.at("bytes").get<double>()), plain(before.at("directory")));
}

}  // namespace kernelc::cli
