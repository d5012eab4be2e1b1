// The C API's programs, and the front end's calls that make them.
#include <kernelc/frontend.h>

#include <array>
#include <set>

#include "plan/json.hpp"
#include "runtime/api/describe.hpp"
#include "runtime/api/handles.hpp"
#include "runtime/bundle/bundle.hpp"
#include "runtime/bundle/toolchain.hpp"

namespace plan = kernelc::plan;
namespace runtime = kernelc::runtime;
using runtime::guarded;

namespace {

// A bundle keeps the defaults that it was compiled with, so the user is warned if the configuration asks for
// others.
void warn_of_unused_settings(const runtime::Context& context, const runtime::Program& program) {
  if (!program.options.contains("fp64")) return;
  const auto stored = [&](const char* key) { return program.options.contains(key) ? program.options.at(key) : ""; };
  const auto settings_in = [](const runtime::Config& config) {
    return std::array{"fp64 = " + config.fp64,
                      config.bits.empty() ? "accuracy = " + config.accuracy : "bits = " + config.bits};
  };
  const auto usual = settings_in({});
  const auto configured = settings_in(context.config());
  const auto compiled =
      settings_in({.fp64 = stored("fp64"), .accuracy = stored("accuracy"), .bits = stored("bits")});
  for (size_t i = 0; i < usual.size(); ++i) {
    if (configured.at(i) == usual.at(i) || configured.at(i) == compiled.at(i)) continue;
    context.log().write(
        KC_LOG_WARNING,
        fmt::format("{}: the configured {} has no effect on a bundle, and this one was compiled with {}",
                    program.label, configured.at(i), compiled.at(i)));
  }
}

void warn_of_cpu_fallbacks(const runtime::Context& context, const runtime::Program& program) {
  std::set<std::string_view> told;
  for (const runtime::CompiledTarget& target : program.targets) {
    for (const plan::Op& op : target.plan.ops) {
      if (!op.handover || !told.insert(*op.handover).second) continue;
      context.log().write(KC_LOG_WARNING,
                          fmt::format("{}: {}; the cpu plugin runs it", program.label, *op.handover));
    }
  }
}

}  // namespace

kc_error* kc_program_load(kc_context* context, const void* bundle, size_t length, const char* name,
                          kc_program** program) {
  return guarded(__func__, {context, bundle, program}, [&] {
    auto opened = std::make_shared<runtime::Program>(
        runtime::read_bundle({static_cast<const char*>(bundle), length}, name != nullptr ? name : "bundle"));
    warn_of_unused_settings(*context->object, *opened);
    warn_of_cpu_fallbacks(*context->object, *opened);
    *program = new kc_program{std::move(opened)};
  });
}

kc_error* kc_program_save(const kc_program* program, kc_bytes** bundle) {
  return guarded(__func__, {program, bundle}, [&] { *bundle = new kc_bytes{write_bundle(*program->object)}; });
}

void kc_program_free(kc_program* program) { delete program; }

kc_error* kc_program_describe(const kc_program* program, kc_bytes** json) {
  return guarded(__func__, {program, json}, [&] { *json = new kc_bytes{describe(*program->object)}; });
}

kc_error* kc_program_text(const kc_program* program, const char* architecture, const char* what, kc_bytes** text) {
  return guarded(__func__, {program, architecture, what, text},
                 [&] { *text = new kc_bytes{program->object->text(architecture, what)}; });
}

void kc_frontend_warn(const kc_context* context, const char* message) {
  context->object->log().write(KC_LOG_WARNING, message);
}

kc_error* kc_frontend_target(kc_context* context, const char* architecture, const char* device,
                             kc_bytes** target_json) {
  return guarded(__func__, {context, architecture, target_json}, [&] {
    *target_json = new kc_bytes{plan::to_text(describe_target(*context->object, architecture, device))};
  });
}

kc_error* kc_frontend_supports(kc_context* context, const char* architecture, const char* op_json) {
  return guarded(__func__, {context, architecture, op_json},
                 [&] { require_support(*context->object, architecture, plan::from_text<plan::Op>(op_json)); });
}

kc_error* kc_frontend_assemble(kc_context* context, const kc_frontend_compilation* compilation,
                               kc_program** program) {
  return guarded(__func__, {context, compilation, program}, [&] {
    auto made = std::make_shared<runtime::Program>(assemble(*context->object, *compilation));
    warn_of_cpu_fallbacks(*context->object, *made);
    *program = new kc_program{std::move(made)};
  });
}
