// The compiler's API for C++, over compiler.h.
#pragma once

#include <kernelc/compiler.h>

#include <kernelc/kernelc.hpp>
#include <string>
#include <vector>

namespace kernelc {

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

  template <class Use>
  auto with_c_options(const Use& use) const {
    std::vector<const char*> names;
    names.reserve(architectures.size());
    for (const std::string& architecture : architectures) names.push_back(architecture.c_str());
    const kc_compile_options options{sizeof options,         source.data(),        source.size(),
                                     source_name.c_str(),    names.data(),         names.size(),
                                     null_if_empty(device),  null_if_empty(fp64),  null_if_empty(accuracy),
                                     null_if_empty(scaling), null_if_empty(fusion)};
    return use(&options);
  }
};

inline Program compile(const Context& context, const CompileOptions& options) {
  return options.with_c_options([&](const kc_compile_options* c_options) {
    return Program(make_handle(kc_program_free, kc_compile, context.get(), c_options));
  });
}

inline std::string compile_to_ir(const Context& context, const CompileOptions& options) {
  return options.with_c_options(
      [&](const kc_compile_options* c_options) { return make_string(kc_compile_to_ir, context.get(), c_options); });
}

}  // namespace kernelc
