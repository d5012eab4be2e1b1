#include "runtime/api/describe.hpp"

#include "plan/json_forms.hpp"
#include "plan/walk.hpp"
#include "runtime/api/types.hpp"
#include "runtime/bundle/bundle.hpp"
#include "runtime/error.hpp"
#include "runtime/memory/layout.hpp"

namespace kernelc::runtime {
namespace {

using plan::Json;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class Range, class Convert>
Json list_of(const Range& items, const Convert& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json device_json(const DeviceInfo& device) {
  return {{"ordinal", device.ordinal},
          {"name", device.name},
          {"architecture", device.architectures.front()},
          {"memory_bytes", device.memory_bytes}};
}

// Those that several plugins share are listed once.
Json dependencies_json(const Context& context) {
  Json list = Json::array();
  const kc_dependency_visitor add = [](void* user, const kc_dependency* dependency) {
    const auto text = [](const char* given) { return given != nullptr ? Json(given) : Json(); };
    const Json json{{"name", dependency->name},
                    {"path", text(dependency->path)},
                    {"version", text(dependency->version)},
                    {"problem", text(dependency->problem)}};
    Json& known = *static_cast<Json*>(user);
    if (std::find(known.begin(), known.end(), json) == known.end()) known.push_back(json);
  };
  for (const plugins::Plugin& plugin : context.registry().plugins()) {
    try {
      const kc_plugin& table = plugin.table();
      if (table.size > offsetof(kc_plugin, list_dependencies) && table.list_dependencies != nullptr)
        call_plugin(table.list_dependencies, add, &list);
    } catch (const std::runtime_error& error) {
      // The plugin's own entry says why it can't be loaded.
      context.log().write(KC_LOG_INFO, fmt::format("plugin {}: {}", plugin.manifest().name, error.what()));
    }
  }
  return list;
}

Json plugin_json(const Context& context, const plugins::Plugin& plugin) {
  const plugins::Manifest& manifest = plugin.manifest();
  Json json{{"name", manifest.name},       {"manifest", plugin.manifest_file().string()},
            {"backend", manifest.backend}, {"architectures", manifest.architectures},
            {"rejected", nullptr},         {"no_devices", nullptr},
            {"devices", Json::array()},    {"library", manifest.library.string()}};
  try {
    plugin.table();
    json["devices"] = list_of(list_devices(context, plugin), device_json);
    if (json["devices"].empty()) json["no_devices"] = "no device here has one of its architectures";
  } catch (const Error& error) {
    json["no_devices"] = error.what();
  } catch (const std::runtime_error& error) {
    json["rejected"] = error.what();
  }
  return json;
}

bool checks_data(const plan::Steps& steps) {
  bool checks = false;
  for (const plan::Step& outermost : steps) {
    walk(outermost, [&](const plan::Step& step) {
      const auto* launch = std::get_if<plan::Launch>(&step.action);
      checks = checks || (launch != nullptr && !(launch->bad_index.empty() && launch->bad_offset.empty()));
    });
  }
  return checks;
}

Json function_json(const plan::Function& function) {
  const auto argument_json = [&](const plan::Parameter& parameter) {
    return Json{{"name", parameter.name}, {"type", type_text(function, parameter)}};
  };
  const auto result_json = [&](const plan::Parameter& parameter) {
    Json json = argument_json(parameter);
    json["alias"] = parameter.alias ? Json(*parameter.alias) : Json();
    return json;
  };
  return {{"name", function.name},
          {"arguments", list_of(function.arguments, argument_json)},
          {"results", list_of(function.results, result_json)},
          {"checks_data", checks_data(function.steps)},
          {"source", function.source},
          {"returns", function.source_returns}};
}

Json target_json(const CompiledTarget& target) {
  const auto file_json = [](const CompiledTarget::File& file) {
    return Json{{"name", file.name}, {"bytes", file.bytes.size()}};
  };
  return {{"architecture", target.plan.architecture},
          {"plugin", target.plugin},
          {"functions", list_of(target.plan.functions, function_json)},
          {"files", list_of(target.files, file_json)}};
}

Json step_json(const plan::Plan& plan, const Report& report, const Report::Step& step) {
  const plan::Launch& launch = *step.launch;
  Json json{{"op", plan.ops[launch.op].name},
            {"kernel", step.kernel},
            {"location", launch.location},
            {"launches", step.launches}};
  if (const std::optional<std::string>& reason = plan.ops[launch.op].handover) {
    json["backend"] = plan::kCpu;
    json["handover"] = *reason;
  }
  if (!launch.scaling.empty()) json["scaling"] = launch.scaling;
  const plan::Attributes& attributes = plan.ops[launch.op].attributes;
  if (launch.counters && attributes.contains("scaling") && attributes.at("scaling") == plan::Attribute("delayed")) {
    json["clipped"] = report.counters[*launch.counters][KC_COUNTER_CLIPPED];
  }
  if (launch.fp64.empty()) return json;
  json["fp64"] = launch.fp64;
  if (!launch.counters) return json;
  const Counters& counters = report.counters[*launch.counters];
  // A native op has counters only for the index checks that were fused into it.
  if (!launch.bad_index.empty() && counters[KC_COUNTER_PRODUCTS] == 0 && counters[KC_COUNTER_ENTRIES] == 0)
    return json;
  json["products"] = counters[KC_COUNTER_PRODUCTS];
  if (plan.ops[launch.op].name == "residue.product") json["moduli"] = counters[KC_COUNTER_MODULI];
  const auto share = [&](kc_counter counter) {
    return static_cast<double>(counters[counter]) /
           static_cast<double>(std::max<uint64_t>(counters[KC_COUNTER_ENTRIES], 1));
  };
  json["fallback_fraction"] = share(KC_COUNTER_REJECTED);
  // A plugin need not count what it redoes, which is at least what it rejects.
  json["redone_fraction"] = std::max(share(KC_COUNTER_REDONE), share(KC_COUNTER_REJECTED));
  json["skipped_fraction"] = share(KC_COUNTER_SKIPPED);
  return json;
}

Json measurement_json(const plan::Plan& plan, const Measurement& measured) {
  const plan::Launch& launch = *measured.first.step;
  const VariantChoice& choice = measured.choice;
  Json json{{"op", plan.ops[launch.op].name},
            {"location", launch.location},
            {"shape", shape_text(shape_of(measured.first.operands.back().operand))},
            {"count", measured.count},
            {"seconds", measured.seconds[choice.chosen]}};
  if (choice.offered.empty()) return json;
  json["variant"] = choice.offered[choice.chosen].name;
  json["chosen_by"] = choice.by;
  for (size_t i = 0; i < choice.offered.size(); ++i) {
    json["variants"].push_back({{"name", choice.offered[i].name},
                                {"reason", choice.offered[i].reason},
                                {"seconds", measured.seconds[i] < 0 ? Json() : Json(measured.seconds[i])}});
  }
  return json;
}

}  // namespace

std::string describe(const Function& function, const Measurements& measured) {
  const DeviceInfo& device = function.device().info();
  const auto step = [&](const Measurement& each) { return measurement_json(function.plan(), each); };
  return plan::dump_json({{"device", device.name},
                          {"simulated", device.is_simulated()},
                          {"seconds", measured.seconds},
                          {"steps", list_of(measured.steps, step)}});
}

std::string describe(const Context& context) {
  const Config& config = context.config();
  const auto entry_json = [](const DeviceEntry& entry) {
    return Json{{"name", entry.name}, {"architecture", entry.architecture}, {"projection", entry.projection}};
  };
  return plan::dump_json(
      {{"version", kc_version()},
       {"config",
        {{"path", text_or_null(config.file.value_or(""))},
         {"backend", config.backend},
         {"fp64", config.fp64},
         {"accuracy", config.accuracy},
         {"bits", config.bits.empty() ? Json() : Json(std::stoi(config.bits))},
         {"cache_dir", config.cache_dir.string()},
         {"plugin_path", list_of(config.plugin_path, [](const auto& folder) { return folder.string(); })}}},
       {"simulator", text_or_null(simulator_path())},
       {"dependencies", dependencies_json(context)},
       {"device_table", list_of(context.device_table().entries(), entry_json)},
       {"plugins", list_of(context.registry().plugins(),
                           [&](const plugins::Plugin& plugin) { return plugin_json(context, plugin); })}});
}

std::string describe(const Cache& cache) {
  const auto files = cache.files();
  uint64_t bytes = 0;
  for (const std::filesystem::directory_entry& file : files) {
    std::error_code removed_meanwhile;
    const uint64_t size = file.file_size(removed_meanwhile);
    if (!removed_meanwhile) bytes += size;
  }
  return plan::dump_json({{"directory", cache.folder().string()}, {"entries", files.size()}, {"bytes", bytes}});
}

std::string describe(const Program& program) {
  return plan::dump_json({{"format", program.format},
                          {"producer", program.producer},
                          {"source_name", program.source_name},
                          {"options", program.options},
                          {"targets", list_of(program.targets, target_json)}});
}

std::string describe(const Schedule& schedule) {
  const auto choice_json = [](const Choice& choice) {
    const auto alternative_json = [](const auto& predicted) {
      return Json{{"label", predicted.second->label}, {"seconds", predicted.first}};
    };
    return Json{{"taken", choice.taken->label}, {"alternatives", list_of(choice.by_seconds, alternative_json)}};
  };
  return plan::dump_json(
      {{"workspace_bytes", schedule.workspace_bytes}, {"choices", list_of(schedule.choices, choice_json)}});
}

std::string describe(const plan::Function& function) { return plan::dump_json(function_json(function)); }

std::string describe(const Function& function, const Report& report) {
  int64_t launches = 0;
  for (const Report::Step& step : report.steps) launches += step.launches;
  const DeviceInfo& device = function.device().info();
  return plan::dump_json({{"backend", device.plugin->manifest().name},
                          {"device", device.name},
                          {"architecture", function.plan().architecture},
                          {"launches", launches},
                          {"host_syncs", report.host_syncs},
                          {"replays", report.replays},
                          {"workspace_bytes", report.workspace_bytes},
                          {"steps", list_of(report.steps, [&](const Report::Step& step) {
                             return step_json(function.plan(), report, step);
                           })}});
}

}  // namespace kernelc::runtime
