#include "backends/cuda/host/jit/compile.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "backends/cuda/host/index.hpp"
#include "backends/cuda/host/jit/nvrtc.hpp"
#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {
namespace {

// The unit's own file is the program, so that its .cu shows the kernels and not one #include.
NvrtcInput input_for(const TranslationUnit& unit, const Target& target) {
  const std::string path = fmt::format("backends/cuda/ops/{}", unit.file);
  NvrtcInput input{.name = "/kernelc/" + path,
                   .source = std::ranges::find(embedded_sources(), path, &Source::name)->text,
                   .headers = embedded_sources(),
                   .options = nvrtc_options(target.code)};
  if (!unit.generated.empty()) input.source += fmt::format("\nnamespace kernelc::cuda {{\n{}}}\n", unit.generated);
  for (const Kernel& kernel : unit.kernels) {
    input.kernels.push_back(kernel.expression);
    input.source += fmt::format("// Compiled as {}\n", kernel.expression);
  }
  return input;
}

// Keys and values of the cache are lists of fields, each after its length.
void append_field(std::string& fields, std::string_view field) {
  fields += fmt::format("{}:{}", field.size(), field);
}

bool read_field(std::istringstream& fields, std::string& field) {
  std::streamsize length = 0;
  if (!(fields >> length) || fields.get() != ':' || length < 0 || length > fields.rdbuf()->in_avail()) return false;
  field.resize(length);
  return fields.read(field.data(), length).good();
}

std::string cache_key(const NvrtcInput& input) {
  std::string key = fmt::format("cuda unit 1, NVRTC {}, {}, {}\n", nvrtc_version(), fmt::join(input.options, " "),
                                fmt::join(input.kernels, " "));
  append_field(key, input.name);
  append_field(key, input.source);
  for (const Source& header : input.headers) {
    append_field(key, header.name);
    append_field(key, header.text);
  }
  return key;
}

std::vector<std::string*> fields_of(NvrtcOutput& output) {
  std::vector<std::string*> fields{&output.ptx, &output.cubin, &output.log};
  for (std::string& symbol : output.symbols) fields.push_back(&symbol);
  return fields;
}

// ptxas reports how long it took, which would make each bundle differ.
std::string without_timings(const std::string& log) {
  std::istringstream lines(log);
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    if (line.find("Compile time") == std::string::npos) kept += line + '\n';
  }
  return kept;
}

NvrtcOutput compile_unit(const plugin::Host& host, const TranslationUnit& unit, const NvrtcInput& input) {
  const std::string key = cache_key(input);
  NvrtcOutput output{.symbols = std::vector<std::string>(input.kernels.size())};
  std::istringstream cached(host.cache_get(key).value_or(""));
  if (std::ranges::all_of(fields_of(output), [&](std::string* field) { return read_field(cached, *field); })) {
    return output;
  }
  host.log(KC_PLUGIN_LOG_INFO, fmt::format("compiling {} with {}", unit.name, input.options.front()));
  output = run_nvrtc(input);
  output.log = without_timings(output.log);
  std::string value;
  for (const std::string* field : fields_of(output)) append_field(value, *field);
  host.cache_put(key, value);
  return output;
}

}  // namespace

std::vector<plugin::File> compile_ops(const plugin::Host& host, const Target& target,
                                      std::span<const plugin::Op> ops) {
  std::map<std::string, TranslationUnit> units;
  for (const plugin::Op& op : ops) {
    const TranslationUnit unit = make_operation(target, op)->unit();
    units.emplace(unit.name, unit);
  }
  std::vector<plugin::File> files;
  Index index{nvrtc_version()};
  for (const auto& [name, unit] : units) {
    const NvrtcInput input = input_for(unit, target);
    NvrtcOutput output = compile_unit(host, unit, input);
    for (size_t i = 0; i < input.kernels.size(); ++i) index.symbols[input.kernels[i]] = output.symbols[i];
    files.push_back({name + ".cu", input.source});
    files.push_back({name + ".ptx", std::move(output.ptx)});
    files.push_back({name + ".cubin", std::move(output.cubin)});
    files.push_back({name + ".log", std::move(output.log)});
  }
  files.push_back({std::string(kIndexFile), write_index(index)});
  return files;
}

}  // namespace kernelc::cuda
