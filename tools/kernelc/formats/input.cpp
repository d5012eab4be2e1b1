// Telling the forms of input apart, and fitting one to an argument.
#include "tools/kernelc/formats/input.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <random>

#include "tools/kernelc/formats/convert.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/npy.hpp"
#include "tools/kernelc/formats/scipy_sparse.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::formats {
namespace {

// What is often found in place of a file that kernelc reads.
void refuse_lookalikes(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kLookalikes{{
      {"\x1f\x8b", "it is compressed with gzip; unpack it first"},
      {"\xff\xfe", "it is UTF-16 text; save it as UTF-8 or ASCII"},
      {"\xfe\xff", "it is UTF-16 text; save it as UTF-8 or ASCII"},
      {"version https://git-lfs", "it is a Git LFS pointer; fetch the data with `git lfs pull`"},
  }};
  if (text.empty()) throw Fault("the file is empty");
  for (const auto& [start, cause] : kLookalikes) {
    if (text.starts_with(start)) throw Fault("{}", cause);
  }
}

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 12;
  const size_t shown = std::min(names.size(), kMostShown);
  return fmt::format("{}{}", fmt::join(names.begin(), names.begin() + shown, ", "),
                     shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

// The length of the longest start of the word that is a file, and ends at a ':' or with the word.
std::optional<size_t> path_length(const std::string& word) {
  for (size_t end = word.size(); end != std::string::npos && end > 0; end = word.rfind(':', end - 1)) {
    if (access(word.substr(0, end).c_str(), F_OK) == 0) return end;
  }
  return std::nullopt;
}

template <class T>
Dense scalar(Dtype dtype, T value) {
  Dense array = zeros(dtype, {});
  array.elements<T>()[0] = value;
  return array;
}

std::optional<Dense> parse_scalar(const std::string& word) {
  if (word == "true" || word == "false") return scalar(Dtype::kBool, word == "true");
  // A zero stays real, to keep its sign.
  if (const auto whole = parse_integer(word); whole && *whole != 0) return scalar(Dtype::kI64, *whole);
  if (const auto real = parse_real(word)) return scalar(Dtype::kF64, *real);
  return std::nullopt;
}

Dense random_normal(const std::string& sizes, uint64_t seed) {
  const std::optional<Shape> shape = parse_shape(sizes);
  if (!shape) throw WrongCall("expected sizes with an x between them, such as random:2048x2048");
  Dense array = zeros(Dtype::kF64, *shape);
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal;
  for (double& value : array.elements<double>()) value = normal(engine);
  return array;
}

// Adds or drops axes of size 1, if that gives the rank.
Shape with_rank(const Shape& shape, size_t rank) {
  Shape fitted = shape;
  if (fitted.size() == 1 && rank == 2) fitted.push_back(1);
  for (size_t axis = fitted.size(); axis-- > 0 && fitted.size() > rank;) {
    if (fitted[axis] == 1) fitted.erase(fitted.begin() + axis);
  }
  return fitted.size() == rank ? fitted : shape;
}

void refuse_widened_fp8(const Dense& array, Dtype dtype) {
  if (is_fp8(array.dtype) && info_of(dtype).bytes > 1) {
    throw Fault("it holds FP8 data ({}), which is refused for an argument of {}, since its scales would be lost",
                info_of(array.dtype).name, info_of(dtype).name);
  }
}

}  // namespace

InputFile::InputFile(std::string path, const Warn& warn) : path_(std::move(path)) {
  const Bytes file = at_place(path_, [&] { return read_file(path_); });
  const std::string_view text = file.text();
  const bool is_binary = at_place(path_, [&] {
    if (is_safetensors(text)) {
      content_ = Safetensors(file);
    } else if (text.starts_with(kNpyMagic)) {
      content_ = Input{path_, read_npy(file)};
    } else if (text.starts_with(kZipMagic)) {
      const Npz& archive = content_.emplace<Npz>(file);
      if (is_scipy_sparse(archive)) content_ = Input{path_, read_scipy_sparse(archive), true};
    } else {
      refuse_lookalikes(text);
      return false;
    }
    return true;
  });
  if (is_binary) return;
  if (!is_matrix_market(text) && !lower_case(path_).ends_with(".mtx")) {
    throw Fault("{}: this is not a .npy, .npz, .safetensors or .mtx: it starts with {}", path_, excerpt(text));
  }
  content_ = Input{path_, read_matrix_market(text, path_, warn), true};
}

std::optional<std::vector<std::string>> InputFile::names() const {
  if (const auto* archive = std::get_if<Npz>(&content_)) return archive->names();
  if (const auto* tensors = std::get_if<Safetensors>(&content_)) return tensors->names();
  return std::nullopt;
}

bool InputFile::holds(const std::string& name) const {
  if (const auto* archive = std::get_if<Npz>(&content_)) return archive->holds(name);
  const auto* tensors = std::get_if<Safetensors>(&content_);
  return tensors != nullptr && tensors->holds(name);
}

Input InputFile::read(const std::string& name) const {
  return at_place(path_, [&]() -> Input {
    if (!holds(name)) {
      const auto held = names();
      if (!held) throw Fault("it holds one array with no name, so leave out ':{}'", name);
      if (held->empty()) throw Fault("it holds no arrays");
      throw Fault("it holds no '{}', only {}", name, listed(*held));
    }
    const auto* archive = std::get_if<Npz>(&content_);
    return {path_ + ":" + name,
            archive != nullptr ? archive->read(name) : std::get<Safetensors>(content_).read(name)};
  });
}

Input InputFile::read_only_array() const {
  const auto held = names();
  if (!held) return std::get<Input>(content_);
  if (held->size() > 1) {
    throw Fault("{0}: it holds {1}; choose one, as in {0}:{2}", path_, listed(*held), held->front());
  }
  return read(held->empty() ? "" : held->front());
}

bool names_a_file(const std::string& word) { return path_length(word).has_value(); }

Input read_input(const std::string& word, uint64_t seed, const Warn& warn) {
  if (const auto number = parse_scalar(word)) return {word, *number};
  if (word.starts_with(kRandom)) {
    return {word, at_place(word, [&] { return random_normal(word.substr(kRandom.size()), seed); })};
  }
  const size_t length = path_length(word).value_or(word.size());
  const InputFile file(word.substr(0, length), warn);
  return length == word.size() ? file.read_only_array() : file.read(word.substr(length + 1));
}

Dense as_tensor(const Input& input, Dtype dtype, size_t rank) {
  Dense tensor = at_place(input.origin, [&] {
    if (const auto* sparse = std::get_if<Sparse>(&input.array)) return to_dense(*sparse, dtype);
    const auto& dense = std::get<Dense>(input.array);
    refuse_widened_fp8(dense, dtype);
    return convert(dense, dtype);
  });
  if (input.from_matrix_format) tensor.shape = with_rank(tensor.shape, rank);
  return tensor;
}

std::pair<Pattern, Dense> as_sparse(const Input& input, Dtype dtype, size_t rank) {
  const auto split = [&](const Sparse& matrix) -> std::pair<Pattern, Dense> {
    if (dtype == Dtype::kBool) return {pattern_of(matrix), zeros(dtype, {0})};
    refuse_widened_fp8(matrix.values, dtype);
    return {pattern_of(matrix), values_as(matrix, dtype)};
  };
  return at_place(input.origin, [&] {
    const Shape shape = std::visit([](const auto& array) { return array.shape; }, input.array);
    if (shape.size() != rank) {
      throw Fault("it has rank {}, but the argument is a sparse matrix {}, of rank {}", shape.size(),
                  rank == 3 ? "with heads" : "without heads", rank);
    }
    const auto* sparse = std::get_if<Sparse>(&input.array);
    return sparse != nullptr ? split(*sparse) : split(nonzeros_of(std::get<Dense>(input.array)));
  });
}

}  // namespace kernelc::formats
