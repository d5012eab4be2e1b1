// kernelc upgrade: rewrites bundles that an older kernelc compiled.
#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/model.hpp"
#include "tools/kernelc/outputs.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {
namespace {

void upgrade_bundle(const Context& context, const std::string& path, const std::string& output) {
  const Model model(path);
  if (!model.is_bundle())
    throw formats::Fault("{}: this is not a bundle; `kernelc compile` makes one from IR", path);
  const Program stored = model.load_bundle(context);
  const std::optional<Program> upgraded = [&] {
    const Progress progress("compiling " + path);
    return upgrade(context, stored);
  }();
  std::error_code absent;
  const bool in_place = std::filesystem::equivalent(path, output, absent);
  formats::OutputFiles files(configuration_files(context));
  // A current bundle is not touched, so it may be read-only.
  if (upgraded || !in_place) {
    files.add(output, [&](const formats::Sink& sink) { upgraded ? sink(upgraded->save()) : sink(model.bytes()); });
  }
  files.commit();
  fmt::print(files.uses_standard_output() ? stderr : stdout, "{}: {}{}\n", path,
             upgraded ? "upgraded" : "already current", in_place ? "" : ", and written to " + output);
}

}  // namespace

void upgrade_command(const Context& context, const UpgradeCall& call) {
  if (call.output && call.bundles.size() > 1)
    throw formats::WrongCall("-o takes one bundle; without it, each is rewritten in place");
  for (const std::string& path : call.bundles) upgrade_bundle(context, path, call.output.value_or(path));
}

}  // namespace kernelc::cli
