// The C API of libkernelc_compiler.so, over the pipeline and the runtime's front-end calls.
#include <fmt/format.h>
#include <kernelc/compiler.h>
#include <kernelc/frontend.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <new>
#include <set>
#include <utility>

#include "codegen/infer_types.hpp"
#include "codegen/pipeline.hpp"
#include "codegen/syntax_tree.hpp"
#include "plan/json.hpp"
#include "plan/opset.hpp"

namespace kernelc::codegen {
namespace {

// Hex constants included. With their blobs, which are half as large, it still fits in a bundle.
constexpr size_t kLargestSourceMib = 512;
constexpr const char* kDefaultSourceName = "model.ir";

template <auto Begin, auto End>
struct Scoped {
  Scoped() { Begin(); }
  ~Scoped() { End(); }
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
};

// MLIR has locks and static variables, which a fork would leave held or half made in the child.
using NoForks = Scoped<kc_frontend_hold_off_forks, kc_frontend_allow_forks>;
// Forks are let through during the host's callback, which may need a lock that a forking thread holds.
using ForksAllowed = Scoped<kc_frontend_allow_forks, kc_frontend_hold_off_forks>;

void check_call(bool holds, const char* fault) {
  if (!holds) throw Error(KC_ERROR_INVALID_CALL, fault);
}

void check_source(const char* source, size_t length, const char* name) {
  check_call(source != nullptr || length == 0, "the source is null");
  if (length > kLargestSourceMib << 20) {
    throw Error(
        KC_ERROR_INVALID_PROGRAM,
        fmt::format("{}: it is past the limit of {} MiB on IR with its constants; pass large ones as arguments",
                    name, kLargestSourceMib));
  }
}

// A caller's struct may be shorter or longer than this version's.
kc_compile_options complete(const kc_compile_options* given, bool may_go_by_device = false) {
  check_call(given != nullptr, "the compile options are null");
  check_call(given->size >= offsetof(kc_compile_options, device), "kc_compile_options.size is not set");
  kc_compile_options options{};
  std::memcpy(&options, given, std::min(given->size, sizeof options));
  if (options.source_name == nullptr) options.source_name = kDefaultSourceName;
  check_source(options.source, options.source_length, options.source_name);
  if (may_go_by_device && options.architecture_count == 0 && options.device != nullptr) {
    static constexpr const char* kThatOfTheDevice = "";
    options.architectures = &kThatOfTheDevice;
    options.architecture_count = 1;
  }
  check_call(options.architectures != nullptr && options.architecture_count > 0, "no architecture is named");
  check_call(std::count(options.architectures, options.architectures + options.architecture_count, nullptr) == 0,
             "an architecture's name is null");
  return options;
}

ir::Defaults defaults_of(const kc_context* context, const kc_compile_options& options) {
  check_call(context != nullptr, "the context is null");
  check_call(options.accuracy == nullptr || options.bits == 0,
             "bits and accuracy are two contracts; give only one");
  ir::Defaults defaults{options.fp64 != nullptr ? options.fp64 : kc_context_setting(context, "fp64")};
  if (options.accuracy != nullptr) {
    defaults.accuracy = options.accuracy;
  } else if (options.bits != 0) {
    defaults.bits = std::to_string(options.bits);
  } else {
    defaults.accuracy = kc_context_setting(context, "accuracy");
    defaults.bits = kc_context_setting(context, "bits");
  }
  if (options.calibration != nullptr) defaults.scaling = "auto";
  if (options.scaling != nullptr) defaults.scaling = options.scaling;
  if (options.fusion != nullptr) defaults.fusion = options.fusion;
  if (const auto fault = defaults.fault()) throw Error(KC_ERROR_INVALID_CALL, *fault);
  return defaults;
}

// An architecture that is named twice counts once.
std::vector<plan::Target> targets_of(kc_context* context, const kc_compile_options& options) {
  std::vector<plan::Target> targets;
  for (const char* name : std::span(options.architectures, options.architecture_count)) {
    auto target = plan::from_text<plan::Target>(make_string(kc_frontend_target, context, name, options.device));
    if (std::ranges::count(targets, target.architecture, &plan::Target::architecture) == 0) {
      targets.push_back(std::move(target));
    }
  }
  return targets;
}

SampleCall call_of(const char* entry, const kc_sample_argument* arguments, size_t count) {
  check_call(arguments != nullptr || count == 0, "the sample arguments are null");
  SampleCall call{entry != nullptr ? entry : ""};
  for (const auto& [shape, rank, integer, bound] : std::span(arguments, count)) {
    check_call(shape != nullptr || rank == 0, "a sample argument's shape is null");
    call.arguments.push_back({{shape, shape + rank}, integer, bound != 0});
  }
  return call;
}

Samples samples_of(const kc_calibration& calibration) {
  check_call(calibration.size >= sizeof calibration, "kc_calibration.size is not set");
  check_call(calibration.measure != nullptr, "the calibration has no function to measure with");
  check_call(calibration.tolerance >= 0 && std::isfinite(calibration.tolerance),
             "the tolerance must be a finite number that is not negative");
  return {call_of(calibration.entry, calibration.arguments, calibration.argument_count), calibration.tolerance};
}

// A bundle is recompiled with its stored options, whatever this machine's configuration says.
ir::Defaults stored_defaults(const std::map<std::string, std::string>& options) {
  ir::Defaults defaults;
  for (const auto& [key, option] : {std::pair("fp64", &defaults.fp64),
                                    {"accuracy", &defaults.accuracy},
                                    {"bits", &defaults.bits},
                                    {"scaling", &defaults.scaling},
                                    {"fusion", &defaults.fusion}}) {
    if (const auto stored = options.find(key); stored != options.end()) *option = stored->second;
  }
  if (const auto fault = defaults.fault()) throw Error(KC_ERROR_INVALID_PROGRAM, *fault);
  return defaults;
}

// A bundle may name a device from a table that only the machine that compiled it has. The name then stays.
plan::Target stored_target(kc_context* context, const std::string& architecture, const std::string& device) {
  const auto target_on = [&](const char* name) {
    return plan::from_text<plan::Target>(make_string(kc_frontend_target, context, architecture.c_str(), name));
  };
  plan::Target target = target_on(nullptr);
  try {
    return device.empty() ? target : target_on(device.c_str());
  } catch (const Error& unknown) {
    kc_frontend_warn(context,
                     fmt::format("{}; the usual specs of {} are used", unknown.what(), architecture).c_str());
    target.device = device;
    return target;
  }
}

kc_bytes* bytes_of(const std::string& text) {
  kc_bytes* bytes = kc_frontend_bytes(text.data(), text.size());
  if (bytes == nullptr) throw std::bad_alloc();
  return bytes;
}

// `original` is null, or the program whose current targets are kept.
kc_program* assemble(kc_context* context, plan::Compilation compilation, bool on_demand = false,
                     const kc_program* original = nullptr) {
  std::vector<kc_frontend_blob> blobs;
  for (const plan::Plan& plan : compilation.plans) {
    for (const auto& [name, bytes] : plan.blobs) blobs.push_back({name.c_str(), bytes->data(), bytes->size()});
  }
  const std::string source = std::exchange(compilation.source, {});
  const std::string json = plan::to_text(compilation);
  const kc_frontend_compilation parts{json.c_str(), source.data(), source.size(),
                                      blobs.data(), blobs.size(),  on_demand ? 1 : 0};
  kc_program* program = nullptr;
  throw_if(original == nullptr ? kc_frontend_assemble(context, &parts, &program)
                               : kc_frontend_reassemble(context, original, &parts, &program));
  return program;
}

class Job {
 public:
  Job(kc_context* context, const kc_compile_options& options)
      : context_(context),
        defaults_(defaults_of(context, options)),
        targets_(targets_of(context, options)),
        source_({options.source, options.source_length}, options.source_name, defaults_) {
    if (options.calibration != nullptr) calibrate(*options.calibration);
  }

  // Recreates the compile job that made these stored plans.
  Job(kc_context* context, const plan::Compilation& stored)
      : context_(context),
        defaults_(stored_defaults(stored.options)),
        source_(stored.source, stored.source_name, defaults_),
        more_options_(stored.options) {
    const std::string device = stored.options.contains("device") ? stored.options.at("device") : "";
    for (const plan::Plan& plan : stored.plans)
      targets_.push_back(stored_target(context, plan.architecture, device));
    source_.restore_calibration(stored.plans, more_options_);
  }

  plan::Compilation compilation() {
    plan::Compilation compilation{
        source_.file_name(),
        source_.text(),
        {{"fp64", defaults_.fp64}, {"accuracy", defaults_.accuracy}, {"scaling", defaults_.scaling}}};
    if (defaults_.fusion == "off") compilation.options["fusion"] = defaults_.fusion;
    if (!defaults_.bits.empty()) compilation.options["bits"] = defaults_.bits;
    compilation.options.merge(more_options_);
    if (!targets_.front().device.empty()) compilation.options["device"] = targets_.front().device;
    for (const plan::Target& target : targets_)
      compilation.plans.push_back(source_.plan(target, plugin_of(target)));
    log_remarks();
    return compilation;
  }

  std::string lowered_ir() {
    std::string text;
    for (const plan::Target& target : targets_) {
      text += fmt::format("// {}\n{}", target.architecture, source_.lowered_ir(target, plugin_of(target)));
    }
    log_remarks();
    return text;
  }

  std::string explanation(const kc_explain_request* request) {
    check_call(request != nullptr && request->size >= offsetof(kc_explain_request, values),
               "kc_explain_request.size is not set");
    check_call(request->ideal_alpha > 0 && std::isfinite(request->ideal_alpha), "alpha must be a positive number");
    std::set<std::string> objections;
    Support support = plugin_of(targets_.front());
    support.fall_back = [&, fall_back = support.fall_back](const plan::Op& op, const std::string& reason) {
      plan::Target cpu = fall_back(op, reason);
      if (objections.insert(reason).second)
        kc_frontend_warn(context_, (reason + "; it is predicted as if it did").c_str());
      return cpu;
    };
    SampleCall call = call_of(request->entry, request->arguments, request->argument_count);
    if (request->size >= offsetof(kc_explain_request, values) + sizeof request->values &&
        request->values != nullptr) {
      for (size_t i = 0; i < call.arguments.size(); ++i) call.arguments[i].values = request->values[i];
    }
    const std::string text = source_.explain(call, targets_.front(), support, request->ideal_alpha);
    log_remarks();
    return text;
  }

 private:
  void calibrate(const kc_calibration& calibration) {
    Samples samples = samples_of(calibration);
    samples.runs_on = cpu_target();
    samples.measure = [&](const plan::Plan& plan) {
      const std::unique_ptr<kc_program, decltype(&kc_program_free)> trial(
          assemble(context_, {source_.file_name(), source_.text(), {}, {plan}}), kc_program_free);
      double error = NAN;
      const ForksAllowed forks_allowed;
      if (calibration.measure(calibration.user, trial.get(), &error) != 0)
        throw Error(KC_ERROR_FAILED, "a trial of the calibration failed");
      return error;
    };
    const std::string explanation = source_.calibrate(samples, targets_, more_options_);
    const ForksAllowed forks_allowed;
    if (calibration.explain != nullptr) calibration.explain(calibration.user, explanation.c_str());
  }

  void log_remarks() const {
    for (const std::string& remark : source_.remarks()) kc_frontend_warn(context_, remark.c_str());
  }

  plan::Target cpu_target() const {
    return plan::from_text<plan::Target>(make_string(kc_frontend_target, context_, plan::kCpu, nullptr));
  }

  std::optional<std::string> objection(const plan::Target& target, const plan::Op& op, int since) const {
    const std::string& architecture = target.architecture;
    if (const std::optional<std::string> why = plan::why_newer("as written, it", since, target.opset))
      return fmt::format("{} doesn't take {}: {}", architecture, op.name, *why);
    const std::string question = plan::to_text(op);
    try {
      throw_if(kc_frontend_supports(context_, architecture.c_str(), question.c_str()));
      return std::nullopt;
    } catch (const Error& error) {
      if (error.code() != KC_ERROR_UNSUPPORTED) throw;
      return fmt::format("{} doesn't take {}: {}", architecture, op.name, error.what());
    }
  }

  Support plugin_of(const plan::Target& target) const {
    return {[this, &target](const plan::Op& op, int since) { return objection(target, op, since); },
            [this](const plan::Op& op, const std::string& /*reason*/) {
              throw_if(kc_frontend_supports(context_, plan::kCpu, plan::to_text(op).c_str()));
              return cpu_target();
            }};
  }

  kc_context* context_;
  ir::Defaults defaults_;
  std::vector<plan::Target> targets_;
  Source source_;
  std::map<std::string, std::string> more_options_;  // for the bundle, such as what calibrating chose
};

std::vector<std::string> strings_of(const char* const* strings, size_t count) {
  check_call(count == 0 || (strings != nullptr && std::count(strings, strings + count, nullptr) == 0),
             "a type is null");
  return {strings, strings + count};
}

OpSketch sketch_of(const kc_inference* inference) {
  check_call(inference != nullptr && inference->size >= sizeof *inference,
             "the inference is null, or its size is not set");
  check_call(inference->op != nullptr, "the op's name is null");
  return {inference->op, strings_of(inference->operands, inference->operand_count),
          inference->attributes != nullptr ? inference->attributes : "{}",
          strings_of(inference->results, inference->result_count)};
}

// Sets `*output` to what `make` gives, and turns whatever it throws into an error.
template <class T, class Make>
kc_error* guarded(T** output, const Make& make) noexcept {
  const NoForks no_forks;
  try {
    check_call(output != nullptr, "the pointer for the output is null");
    *output = nullptr;
    *output = make();
    return nullptr;
  } catch (const Error& error) {
    return kc_frontend_error(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return kc_frontend_error(KC_ERROR_OUT_OF_MEMORY, "out of memory while compiling");
  } catch (const std::exception& error) {
    return kc_frontend_error(KC_ERROR_FAILED, error.what());
  }
}

}  // namespace
}  // namespace kernelc::codegen

using namespace kernelc;
using namespace kernelc::codegen;

kc_error* kc_compile(kc_context* context, const kc_compile_options* options, kc_program** program) {
  return guarded(program, [&] {
    const kc_compile_options completed = complete(options);
    return assemble(context, Job(context, completed).compilation(), completed.on_demand != 0);
  });
}

kc_error* kc_upgrade(kc_context* context, const kc_program* program, const kc_device* device,
                     kc_program** upgraded) {
  return guarded(upgraded, [&]() -> kc_program* {
    check_call(context != nullptr && program != nullptr, "the context or the program is null");
    const auto stored =
        plan::from_text<plan::Compilation>(make_string(kc_frontend_outdated, context, program, device));
    if (stored.plans.empty()) return nullptr;
    try {
      return assemble(context, Job(context, stored).compilation(), /*on_demand=*/false, program);
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}: its source can't be compiled again: {}",
                                            kc_frontend_label(program), error.what()));
    }
  });
}

kc_error* kc_parse(const char* source, size_t source_length, const char* source_name, kc_bytes** json) {
  return guarded(json, [&] {
    const char* name = source_name != nullptr ? source_name : kDefaultSourceName;
    check_source(source, source_length, name);
    return bytes_of(syntax_tree({source, source_length}, name));
  });
}

kc_error* kc_compile_to_ir(kc_context* context, const kc_compile_options* options, kc_bytes** text) {
  return guarded(text, [&] { return bytes_of(Job(context, complete(options)).lowered_ir()); });
}

kc_error* kc_explain(kc_context* context, const kc_compile_options* options, const kc_explain_request* request,
                     kc_bytes** json) {
  return guarded(json, [&] { return bytes_of(Job(context, complete(options, true)).explanation(request)); });
}

kc_error* kc_infer_types(const kc_inference* inference, kc_bytes** types) {
  return guarded(types, [&] { return bytes_of(infer_types(sketch_of(inference))); });
}
