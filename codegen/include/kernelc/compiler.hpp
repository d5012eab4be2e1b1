// The compiler's API for C++, over compiler.h.
#pragma once

#include <kernelc/compiler.h>

#include <exception>
#include <functional>
#include <kernelc/kernelc.hpp>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace kernelc {

// As kc_sample_argument.
struct SampleArgument {
  std::vector<int64_t> shape;
  int64_t integer = 0;
  bool bound = false;
  const void* values = nullptr;  // as in kc_explain_request
};

// They refer to the arguments.
inline std::vector<kc_sample_argument> c_arguments(const std::vector<SampleArgument>& arguments) {
  std::vector<kc_sample_argument> samples;
  samples.reserve(arguments.size());
  for (const SampleArgument& each : arguments)
    samples.push_back({each.shape.data(), each.shape.size(), each.integer, each.bound ? 1 : 0});
  return samples;
}

// They refer to the strings.
inline std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& string : strings) pointers.push_back(string.c_str());
  return pointers;
}

// As kc_calibration. What its functions throw comes out of the call that compiles.
struct Calibration {
  std::string entry;
  std::vector<SampleArgument> arguments;
  double tolerance = 0;
  std::function<double(const Program&)> measure;
  std::function<void(std::string_view)> explain;

  template <class Use>
  auto with_c_calibration(const Use& use) const {
    struct Call {
      const Calibration& calibration;
      std::exception_ptr failure;
      std::string explanation;
    } call{*this, nullptr, {}};
    const auto c_measure = [](void* user, kc_program* trial, double* error) -> int32_t {
      Call& self = *static_cast<Call*>(user);
      try {
        *error = self.calibration.measure(Program({trial, [](kc_program*) {}}));
      } catch (...) {
        self.failure = std::current_exception();
      }
      return self.failure ? 1 : 0;
    };
    const auto c_explain = [](void* user, const char* text) { static_cast<Call*>(user)->explanation = text; };
    const std::vector<kc_sample_argument> samples = c_arguments(arguments);
    const kc_calibration calibration{sizeof calibration, null_if_empty(entry),
                                     samples.data(),     samples.size(),
                                     tolerance,          c_measure,
                                     c_explain,          &call};
    try {
      auto made = use(&calibration);
      if (explain) explain(call.explanation);
      return made;
    } catch (const Error&) {
      if (call.failure) std::rethrow_exception(call.failure);
      throw;
    }
  }
};

// As kc_compile_options, with an empty string for NULL.
struct CompileOptions {
  std::string source;
  std::string source_name = "model.ir";
  std::vector<std::string> architectures;
  std::string device;
  std::string fp64;
  std::string accuracy;
  std::string scaling;
  std::string fusion;
  std::optional<Calibration> calibration;
  bool on_demand = false;
  int64_t bits = 0;

  template <class Use>
  auto with_c_options(const Use& use) const {
    const std::vector<const char*> names = c_strings(architectures);
    const auto use_with = [&](const kc_calibration* c_calibration) {
      const kc_compile_options options{sizeof options,
                                       source.data(),
                                       source.size(),
                                       source_name.c_str(),
                                       names.data(),
                                       names.size(),
                                       null_if_empty(device),
                                       null_if_empty(fp64),
                                       null_if_empty(accuracy),
                                       null_if_empty(scaling),
                                       null_if_empty(fusion),
                                       c_calibration,
                                       on_demand ? 1 : 0,
                                       bits};
      return use(&options);
    };
    return calibration ? calibration->with_c_calibration(use_with) : use_with(nullptr);
  }
};

inline Program compile(const Context& context, const CompileOptions& options) {
  return options.with_c_options([&](const kc_compile_options* c_options) {
    return Program(make_handle(kc_program_free, kc_compile, context.get(), c_options));
  });
}

// As kc_upgrade. Nothing if the program is current.
inline std::optional<Program> upgrade(const Context& context, const Program& program,
                                      const Device* device = nullptr) {
  const Program upgraded(make_handle(kc_program_free, kc_upgrade, context.get(), program.get(),
                                     device != nullptr ? device->get() : nullptr));
  return upgraded.get() != nullptr ? std::optional(upgraded) : std::nullopt;
}

// As Function's constructor, but an outdated bundle is compiled again first.
inline Function load_upgraded(const Context& context, const Program& program, const Device& device,
                              const std::string& entry = {}) {
  return {upgrade(context, program, &device).value_or(program), device, entry};
}

inline std::string parse(std::string_view source, const std::string& source_name) {
  return make_string(kc_parse, source.data(), source.size(), source_name.c_str());
}

inline std::string compile_to_ir(const Context& context, const CompileOptions& options) {
  return options.with_c_options(
      [&](const kc_compile_options* c_options) { return make_string(kc_compile_to_ir, context.get(), c_options); });
}

inline std::string explain(const Context& context, const CompileOptions& options, const std::string& entry,
                           const std::vector<SampleArgument>& arguments, double ideal_alpha) {
  const std::vector<kc_sample_argument> samples = c_arguments(arguments);
  std::vector<const void*> values;
  values.reserve(arguments.size());
  for (const SampleArgument& each : arguments) values.push_back(each.values);
  const kc_explain_request request{sizeof request, null_if_empty(entry), samples.data(),
                                   samples.size(), ideal_alpha,          values.data()};
  return options.with_c_options([&](const kc_compile_options* c_options) {
    return make_string(kc_explain, context.get(), c_options, &request);
  });
}

// As kc_infer_types.
inline std::vector<std::string> infer_types(const std::string& op, const std::vector<std::string>& operands,
                                            const std::string& attributes,
                                            const std::vector<std::string>& results) {
  const std::vector<const char*> given = c_strings(operands);
  const std::vector<const char*> wanted = c_strings(results);
  const kc_inference inference{sizeof inference,          op.c_str(),    given.data(), given.size(),
                               null_if_empty(attributes), wanted.data(), wanted.size()};
  std::istringstream lines(make_string(kc_infer_types, &inference));
  std::vector<std::string> types;
  for (std::string line; std::getline(lines, line);) types.push_back(line);
  return types;
}

}  // namespace kernelc
