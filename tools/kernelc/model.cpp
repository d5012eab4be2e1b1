// Reading a model's file.
#include "tools/kernelc/model.hpp"

#include <nlohmann/json.hpp>

#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/files/npz.hpp"
#include "tools/kernelc/formats/lookalikes.hpp"
#include "tools/kernelc/formats/text.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {

Model::Model(std::string path)
    : path_(std::move(path)), content_(formats::at_place(path_, [&] { return formats::read_file(path_); })) {
  formats::at_place(path_, [&] { formats::refuse_pickle(content_); });
}

bool Model::is_bundle() const { return content_.text().starts_with(formats::kZipMagic); }

Program Model::load_bundle(const Context& context) const { return {context, content_.text(), path_}; }

CompileOptions Model::compile_options(const std::vector<std::string>& architectures,
                                      const CompileFlags& flags) const {
  const std::string_view text = content_.text();
  if (is_bundle()) throw formats::Fault("{}: this is a bundle, and only IR text can be compiled", path_);
  constexpr size_t kLookedAt = 4096;
  if (text.substr(0, kLookedAt).find('\0') != std::string_view::npos) {
    throw formats::Fault("{}: this is neither IR text in UTF-8 nor a bundle: it starts with {}", path_,
                         formats::excerpt(text));
  }
  return {std::string(text), path_,        architectures, flags.device, flags.fp64, flags.accuracy,
          flags.scaling,     flags.fusion, std::nullopt,  false,        flags.bits};
}

void Model::refuse_unused(const CompileFlags& flags) const {
  if (!is_bundle()) return;
  const auto& [device, fp64, accuracy, scaling, fusion, bits] = flags;
  for (const auto& [flag, value] :
       {std::pair{"--device", device}, std::pair{"--fp64", fp64}, std::pair{"--accuracy", accuracy},
        std::pair{"--scaling", scaling}, std::pair{"--fusion", fusion},
        std::pair{"--bits", bits == 0 ? "" : std::to_string(bits)}}) {
    if (value.empty()) continue;
    throw formats::WrongCall("{}: {} has no effect on a bundle; give it to `kernelc compile`, or run the IR", path_,
                             flag);
  }
}

Program Model::load_program(const Context& context, const Device& device, const RunCall& call) const {
  const Progress progress((is_bundle() ? "loading " : "compiling ") + path_);
  if (!is_bundle()) {
    CompileOptions options = compile_options({device.architecture()}, call.flags);
    options.on_demand = true;
    return compile(context, options);
  }
  const Program stored = load_bundle(context);
  return upgrade(context, stored, &device).value_or(stored);
}

Function Model::load_function(const Context& context, const Device& device, const RunCall& call) const {
  return {load_program(context, device, call), device, call.entry};
}

check::SourceFunction source_to_check(const Program& program, const Function& function) {
  const auto about = nlohmann::json::parse(program.describe());
  const std::string text = program.text(about.at("targets").at(0).at("architecture"), "source");
  const nlohmann::json& options = about.at("options");
  return check::read_source(parse(text, about.at("source_name")),
                            nlohmann::json::parse(function.describe()).at("name"),
                            {options.value("accuracy", "standard"), options.value("scaling", "none"),
                             std::stoi(options.value("bits", "0"))});
}

Function load_for_cpu(const Context& context, const Device& cpu, CompileOptions options, const std::string& entry) {
  options.architectures = {cpu.architecture()};
  options.device.clear();
  return {compile(context, options), cpu, entry};
}

}  // namespace kernelc::cli
