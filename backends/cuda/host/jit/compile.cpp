#include "backends/cuda/host/jit/compile.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <sstream>
#include <thread>

#include "backends/cuda/host/jit/index.hpp"

namespace kernelc::cuda {
namespace {

// Appends what the text includes, directly or not. The cache's key holds these and no other headers.
void add_headers(std::string_view text, std::vector<Source>& headers) {
  constexpr std::string_view kInclude = "#include \"";
  for (size_t at = text.find(kInclude); at != std::string_view::npos; at = text.find(kInclude, at)) {
    at += kInclude.size();
    const std::string_view name = text.substr(at, text.find('"', at) - at);
    const auto header = std::ranges::find(embedded_sources(), name, &Source::name);
    if (header == embedded_sources().end() || std::ranges::count(headers, name, &Source::name) > 0) continue;
    headers.push_back(*header);
    add_headers(header->text, headers);
  }
}

// The unit's own file is the program, so that its .cu shows the kernels and not one #include.
NvrtcInput input_for(const TranslationUnit& unit, const Target& target) {
  const std::string path = fmt::format("backends/cuda/ops/{}", unit.file);
  NvrtcInput input{.name = "/kernelc/" + path,
                   .source = std::ranges::find(embedded_sources(), path, &Source::name)->text,
                   .options = nvrtc_options(target.code)};
  if (!unit.generated.empty()) input.source += fmt::format("\nnamespace kernelc::cuda {{\n{}}}\n", unit.generated);
  for (const Kernel& kernel : unit.kernels) {
    input.kernels.push_back(kernel.expression);
    input.source += fmt::format("// Compiled as {}\n", kernel.expression);
  }
  add_headers(input.source, input.headers);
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

std::optional<NvrtcOutput> look_up(const plugin::Host& host, const TranslationUnit& unit, const NvrtcInput& input) {
  NvrtcOutput output{.symbols = std::vector<std::string>(input.kernels.size())};
  std::istringstream cached(host.cache_get(cache_key(input)).value_or(""));
  if (std::ranges::all_of(fields_of(output), [&](std::string* field) { return read_field(cached, *field); })) {
    return output;
  }
  std::vector<std::string_view> names;
  names.reserve(unit.kernels.size());
  for (const Kernel& kernel : unit.kernels) names.push_back(kernel.name);
  host.log(KC_PLUGIN_LOG_INFO,
           fmt::format("compiling {} with {}: {}", unit.name, input.options.front(), fmt::join(names, ", ")));
  return std::nullopt;
}

void keep(const plugin::Host& host, const NvrtcInput& input, NvrtcOutput& output) {
  output.log = without_timings(output.log);
  std::string value;
  for (const std::string* field : fields_of(output)) append_field(value, *field);
  host.cache_put(cache_key(input), value);
}

// Only the calling thread talks to the host.
std::vector<NvrtcOutput> compile_units(const plugin::Host& host, const Target& target,
                                       std::span<const TranslationUnit> units, size_t threads) {
  std::vector<NvrtcInput> inputs;
  std::vector<NvrtcOutput> outputs(units.size());
  std::vector<size_t> missing;
  for (size_t place = 0; place < units.size(); ++place) {
    inputs.push_back(input_for(units[place], target));
    if (std::optional<NvrtcOutput> cached = look_up(host, units[place], inputs.back())) {
      outputs[place] = std::move(*cached);
    } else {
      missing.push_back(place);
    }
  }
  // The units that include most tend to take longest, so they start first.
  std::ranges::stable_sort(missing, std::greater(), [&](size_t place) { return inputs[place].headers.size(); });
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t turn = next++; turn < missing.size(); turn = next++)
      outputs[missing[turn]] = run_nvrtc(inputs[missing[turn]]);
  };
  std::vector<std::future<void>> workers;
  for (size_t count = 1; count < std::min(threads, missing.size()); ++count) workers.push_back(std::async(work));
  work();
  for (std::future<void>& worker : workers) worker.get();
  for (const size_t place : missing) keep(host, inputs[place], outputs[place]);
  return outputs;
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
    // NVRTC can order registers by addresses in its heap, which threads would make vary from run to run.
    NvrtcOutput output = std::move(compile_units(host, target, {&unit, 1}, 1).front());
    for (size_t i = 0; i < input.kernels.size(); ++i) index.symbols[input.kernels[i]] = output.symbols[i];
    files.push_back({name + ".cu", input.source});
    files.push_back({name + ".ptx", std::move(output.ptx)});
    files.push_back({name + ".cubin", std::move(output.cubin)});
    files.push_back({name + ".log", std::move(output.log)});
  }
  files.push_back({std::string(kIndexFile), write_index(index)});
  return files;
}

std::vector<NvrtcOutput> compile_in_parallel(const plugin::Host& host, const Target& target,
                                             std::span<const TranslationUnit> units) {
  return compile_units(host, target, units, std::thread::hardware_concurrency());
}

}  // namespace kernelc::cuda
