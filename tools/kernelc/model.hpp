// The file that a command is given: IR text or a bundle, told apart by content.
#pragma once

#include <kernelc/compiler.hpp>
#include <string>
#include <vector>

#include "tools/kernelc/check/source.hpp"
#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/formats/bytes.hpp"

namespace kernelc::cli {

class Model {
 public:
  explicit Model(std::string path);

  std::string_view bytes() const { return content_.text(); }
  bool is_bundle() const;
  // As it is stored, however old.
  Program load_bundle(const Context& context) const;

  // A Fault for a bundle, or for what is not text.
  CompileOptions compile_options(const std::vector<std::string>& architectures, const CompileFlags& flags) const;

  // A bundle is compiled already, so flags that would change the compiling are a wrong call.
  void refuse_unused(const CompileFlags& flags) const;
  // For this device: compiled, or if it is an outdated bundle, compiled again.
  Program load_program(const Context& context, const Device& device, const RunCall& call) const;
  Function load_function(const Context& context, const Device& device, const RunCall& call) const;

 private:
  std::string path_;
  formats::Bytes content_;
};

// The function as its text has it. No pass of the compiler has touched it.
check::SourceFunction source_to_check(const Program& program, const Function& function);

// The function as the CPU would run it, whatever target the options name.
Function load_for_cpu(const Context& context, const Device& cpu, CompileOptions options, const std::string& entry);

}  // namespace kernelc::cli
