// kernelc compile: from IR to a bundle, or to one of its stages as text.
#include <filesystem>

#include "tools/kernelc/calibrate.hpp"
#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/model.hpp"
#include "tools/kernelc/outputs.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {
namespace {

std::string stage_text(const Context& context, const CompileOptions& options, const std::string& stage) {
  const Progress progress("compiling " + options.source_name);
  if (stage == "ir") return compile_to_ir(context, options);
  const Program program = compile(context, options);
  std::string text;
  for (const std::string& architecture : options.architectures) {
    text += program.text(architecture, stage);
    if (!text.ends_with('\n')) text += '\n';
  }
  return text;
}

std::string bundle_path(const CompileCall& call) {
  return call.output.empty() ? std::filesystem::path(call.model).stem().string() + ".kcb" : call.output;
}

}  // namespace

void compile_command(const Context& context, const CompileCall& call) {
  CompileOptions options = Model(call.model).compile_options(call.architectures, call.flags);
  RunCall inputs = call.samples;
  inputs.model = call.model;
  std::string bundle;
  formats::OutputFiles files(files_read_by(context, inputs));
  if (call.emit.empty()) files.add(bundle_path(call), [&](const formats::Sink& sink) { sink(bundle); });
  if (call.tolerance)
    options.calibration = calibration_of(context, options, call, call.emit.empty() ? stdout : stderr);
  if (!call.emit.empty()) {
    fmt::print("{}", stage_text(context, options, call.emit));
    return;
  }
  {
    const Progress progress("compiling " + call.model);
    bundle = compile(context, options).save();
  }
  files.commit();
}

}  // namespace kernelc::cli
