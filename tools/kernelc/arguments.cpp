// Named inputs are placed first, then the others in order, and files of --inputs fill what is left.
#include "tools/kernelc/arguments.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include "tools/kernelc/formats/convert.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/input.hpp"
#include "tools/kernelc/formats/text.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {
namespace {

using formats::Fault;
using formats::InputFile;
using Names = std::vector<std::string>;
using Words = std::vector<std::optional<std::string>>;

std::string takes_text(const Names& names) {
  return fmt::format("the function takes {}{}{}", formats::counted(names.size(), "argument"),
                     names.empty() ? "" : ": ", fmt::join(names, ", "));
}

// The argument that NAME=INPUT is for. A file that exists wins, since its name may hold '=' too.
std::optional<size_t> named_argument(const std::string& word, const Names& names) {
  if (formats::names_a_file(word)) return std::nullopt;
  for (size_t index = 0; index < names.size(); ++index) {
    if (word.starts_with(names[index] + "=")) return index;
  }
  const size_t equals = word.find('=');
  if (equals != std::string::npos && equals < word.find('/')) {
    throw Fault("{}: there is no such file, and no argument named '{}'; {}", word, word.substr(0, equals),
                takes_text(names));
  }
  return std::nullopt;
}

Words assign_words(const Names& inputs, const Names& names) {
  Words words(names.size());
  Names unnamed;
  for (const std::string& word : inputs) {
    const std::optional<size_t> index = named_argument(word, names);
    if (!index) {
      unnamed.push_back(word);
      continue;
    }
    if (words[*index]) throw formats::WrongCall("the argument '{}' is given twice", names[*index]);
    words[*index] = word.substr(names[*index].size() + 1);
  }
  for (const std::string& word : unnamed) {
    const auto open = std::ranges::find_if(words, [](const auto& given) { return !given; });
    if (open == words.end()) throw Fault("{}: this input is one too many; {}", word, takes_text(names));
    *open = word;
  }
  return words;
}

std::vector<InputFile> open_input_files(const Names& paths) {
  std::vector<InputFile> files;
  for (const std::string& path : paths) {
    if (!files.emplace_back(path, warn).names()) {
      throw Fault(
          "{0}: --inputs takes a .safetensors, its index.json or a .npz of named arrays; give this one as NAME={0}",
          path);
    }
  }
  return files;
}

const InputFile* file_holding(const std::string& name, const std::vector<InputFile>& files) {
  const InputFile* holder = nullptr;
  for (const InputFile& file : files) {
    if (!file.holds(name)) continue;
    if (holder != nullptr) {
      throw Fault("both {1} and {2} hold '{0}'; choose one, as in {0}={2}:{0}", name, holder->path(), file.path());
    }
    holder = &file;
  }
  return holder;
}

// For each argument with no word, the file that holds it, if any does.
std::vector<const InputFile*> assign_files(const std::vector<InputFile>& files, const Words& words,
                                           const Names& names) {
  std::vector<const InputFile*> holders(names.size());
  for (size_t index = 0; index < names.size(); ++index) {
    if (!words[index]) holders[index] = file_holding(names[index], files);
  }
  return holders;
}

// A pattern passes over an argument that a result overwrites, which can't stay as it was bound.
std::vector<bool> match_bound(const Function& function, const Names& patterns, const Names& names) {
  std::vector<bool> overwritten(names.size());
  for (size_t index = 0; index < function.result_count(); ++index) {
    if (function.result(index).alias >= 0) overwritten[function.result(index).alias] = true;
  }
  std::vector<bool> bound(names.size());
  for (const std::string& pattern : patterns) {
    bool matched = false;
    for (size_t index = 0; index < names.size(); ++index) {
      if (pattern == names[index] && overwritten[index]) {
        throw Fault("--bind {}: a result is written over this argument, so it can't be bound", pattern);
      }
      if (pattern != names[index] && fnmatch(pattern.c_str(), names[index].c_str(), 0) != 0) continue;
      matched = true;
      bound[index] = !overwritten[index] && function.argument(index).kind != KC_VALUE_SCALAR;
    }
    if (!matched) throw Fault("--bind {}: no argument has such a name; {}", pattern, takes_text(names));
  }
  return bound;
}

Argument as_argument(const formats::Input& input, const kc_parameter& parameter) {
  if (parameter.kind != KC_VALUE_SPARSE)
    return {input.origin, as_tensor(input, dtype_of(parameter), parameter.rank)};
  const auto [pattern, values] = as_sparse(input, dtype_of(parameter), parameter.rank);
  return {input.origin, values, pattern};
}

Argument while_reading(const std::string& source, const std::function<Argument()>& read) {
  const Progress progress("reading " + source);
  try {
    return read();
  } catch (const std::bad_alloc&) {
    throw Fault("{}: not enough memory to read it", source);
  }
}

}  // namespace

formats::Dtype dtype_of(const kc_parameter& parameter) {
  const auto dtype = formats::dtype_spelled(&formats::DtypeInfo::name, parameter.element);
  if (!dtype) throw Fault("'{}' has the element type {}, which no file holds", parameter.name, parameter.element);
  return *dtype;
}

std::vector<Argument> read_arguments(const Function& function, const RunCall& call, const StandIn& stand_in) {
  Names names(function.argument_count());
  for (size_t index = 0; index < names.size(); ++index) names[index] = function.argument(index).name;
  const Words words = assign_words(call.inputs, names);
  const std::vector<bool> bound = match_bound(function, call.bound, names);
  const std::vector<InputFile> files = open_input_files(call.input_files);
  const std::vector<const InputFile*> holders = assign_files(files, words, names);

  std::vector<std::optional<Argument>> made(names.size());
  Names missing;
  for (size_t index = 0; index < names.size(); ++index) {
    const std::optional<std::string>& word = words[index];
    if (stand_in && holders[index] == nullptr) made[index] = stand_in(index, word ? &*word : nullptr);
    if (!made[index] && !word && holders[index] == nullptr) missing.push_back(names[index]);
  }
  if (!missing.empty()) {
    throw Fault("no input is given for '{}'{}; {}", fmt::join(missing, "', '"),
                files.empty() ? "" : ", here or in --inputs", takes_text(names));
  }

  std::vector<Argument> arguments;
  for (size_t index = 0; index < names.size(); ++index) {
    const kc_parameter& parameter = function.argument(index);
    const InputFile* holder = holders[index];
    if (const std::optional<Argument>& given = made[index]) {
      arguments.push_back(*given);
    } else if (holder != nullptr) {
      arguments.push_back(
          while_reading(holder->path(), [&] { return as_argument(holder->read(names[index]), parameter); }));
    } else {
      arguments.push_back(read_argument(parameter, words[index].value_or(""), index));
    }
    arguments.back().bound = bound[index] || parameter.kind == KC_VALUE_SPARSE;
  }
  return arguments;
}

Argument read_argument(const kc_parameter& parameter, const std::string& word, size_t index) {
  if (word.empty()) throw formats::WrongCall("the input for '{}' is empty", parameter.name);
  return while_reading(word, [&] { return as_argument(formats::read_input(word, index, warn), parameter); });
}

std::vector<SampleArgument> samples_of(const Function& function, const std::vector<Argument>& arguments) {
  std::vector<SampleArgument> samples;
  for (const auto& [origin, tensor, pattern, bound] : arguments) {
    const kc_parameter& parameter = function.argument(samples.size());
    SampleArgument& sample = samples.emplace_back(SampleArgument{tensor.shape, 0, bound});
    if (pattern) {
      sample.shape = {pattern->rows, pattern->columns, pattern->entries()};
      if (tensor.shape.size() == 2) sample.shape.push_back(tensor.shape[1]);
    } else if (parameter.kind == KC_VALUE_SCALAR && is_integral(tensor.dtype) && tensor.count() == 1) {
      sample.integer = convert(tensor, formats::Dtype::kI64).elements<int64_t>()[0];
    } else if (tensor.count() > 0) {
      sample.values = tensor.bytes.data.get();
    }
  }
  return samples;
}

}  // namespace kernelc::cli
