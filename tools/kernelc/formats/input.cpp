// Telling the forms of input apart, and fitting one to an argument.
#include "tools/kernelc/formats/input.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <complex>
#include <random>

#include "tools/kernelc/formats/convert.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/files/npy.hpp"
#include "tools/kernelc/formats/files/scipy_sparse.hpp"
#include "tools/kernelc/formats/gzip.hpp"
#include "tools/kernelc/formats/lookalikes.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::formats {
namespace {

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 12;
  const size_t shown = std::min(names.size(), kMostShown);
  return fmt::format("{}{}", fmt::join(names.begin(), names.begin() + shown, ", "),
                     shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

template <class T>
Dense scalar(Dtype dtype, T value) {
  Dense array = zeros(dtype, {});
  array.elements<T>()[0] = value;
  return array;
}

// As Python writes one: 2j, 1-2.5e-3j or (1+2j). An i may stand for the j.
std::optional<std::complex<double>> parse_complex(std::string_view word) {
  if (word.starts_with('(') && word.ends_with(')')) word = word.substr(1, word.size() - 2);
  if (!word.ends_with('j') && !word.ends_with('i')) return std::nullopt;
  word.remove_suffix(1);
  for (size_t sign = word.find_first_of("+-", 1); sign != std::string_view::npos;
       sign = word.find_first_of("+-", sign + 1)) {
    if (std::string_view("eEdD").find(word[sign - 1]) != std::string_view::npos) continue;
    const std::optional<double> real = parse_real(word.substr(0, sign));
    const std::optional<double> imaginary = parse_real(word.substr(sign));
    return real && imaginary ? std::optional(std::complex(*real, *imaginary)) : std::nullopt;
  }
  const std::optional<double> imaginary = parse_real(word);
  return imaginary ? std::optional(std::complex(0.0, *imaginary)) : std::nullopt;
}

std::optional<Dense> parse_scalar(const std::string& word) {
  if (word == "true" || word == "false") return scalar(Dtype::kBool, word == "true");
  // A zero stays real, to keep its sign.
  if (const auto whole = parse_integer(word); whole && *whole != 0) return scalar(Dtype::kI64, *whole);
  if (const auto real = parse_real(word)) return scalar(Dtype::kF64, *real);
  if (const auto both = parse_complex(word)) return scalar(Dtype::kComplexF64, *both);
  return std::nullopt;
}

// The type is f64 or complex<f64>, whose parts are independent.
Dense random_normal(Dtype dtype, const Shape& shape, uint64_t seed) {
  Dense array = zeros(dtype, shape);
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal;
  for (double& value : array.elements<double>()) value = normal(engine);
  return array;
}

Dense random_normal(const std::string& sizes, uint64_t seed) {
  const std::optional<Shape> shape = parse_shape(sizes);
  if (!shape) throw WrongCall("expected sizes with an x between them, such as random:2048x2048");
  return random_normal(Dtype::kF64, *shape, seed);
}

// Every value of the type is as likely as any other.
Dense random_integers(Dtype dtype, const Shape& shape, uint64_t seed) {
  Dense array = zeros(dtype, shape);
  std::mt19937_64 engine(seed);
  const uint64_t mask = dtype == Dtype::kBool ? 1 : UINT8_MAX;
  std::generate_n(array.bytes.data.get(), array.bytes.size, [&] { return static_cast<char>(engine() & mask); });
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

// The file's values as an argument of this type means them: unsigned bytes are the bits of an 8-bit float.
Dense as_meant_for(const Dense& array, Dtype dtype) {
  if (is_fp8(array.dtype) && !is_fp8(dtype) && dtype != Dtype::kBool) {
    throw Fault("it holds FP8 data ({}), which is refused for an argument of {}, since its scales would be lost",
                info_of(array.dtype).name, info_of(dtype).name);
  }
  return array.dtype == Dtype::kU8 && is_fp8(dtype) ? Dense{dtype, array.shape, array.bytes} : array;
}

Sparse as_meant_for(Sparse matrix, Dtype dtype) {
  // Adding up duplicates has widened them.
  if (matrix.stored_as_bytes && is_fp8(dtype)) matrix.values = values_as(matrix, Dtype::kU8);
  matrix.values = as_meant_for(matrix.values, dtype);
  return matrix;
}

// The content of a file, unpacked if it is compressed.
Bytes read_data_file(const std::string& path) {
  Bytes file = read_file(path);
  if (file.text().starts_with(kGzipMagic) && !is_safetensors(file.text())) file = gunzip(file);
  refuse_pickle(file);
  return file;
}

Safetensors open_shard(const std::string& path) {
  const Bytes file = read_data_file(path);
  if (is_safetensors(file.text())) return Safetensors(file);
  refuse_lookalikes(file.text());
  throw Fault("this is not a .safetensors: it starts with {}", excerpt(file.text()));
}

}  // namespace

InputFile::InputFile(std::string path, const Warn& warn) : path_(std::move(path)) {
  const Bytes file = at_place(path_, [&] { return read_data_file(path_); });
  const std::string_view text = file.text();
  const bool is_binary = at_place(path_, [&] {
    if (is_safetensors(text)) {
      content_ = Safetensors(file);
    } else if (text.starts_with(kNpyMagic)) {
      content_ = Input{path_, read_npy(file)};
    } else if (text.starts_with(kZipMagic)) {
      const Npz& archive = content_.emplace<Npz>(file);
      if (is_scipy_sparse(archive)) content_ = Input{path_, read_scipy_sparse(archive), true};
    } else if (is_shard_index(text)) {
      content_ = read_shard_index(text, path_);
    } else {
      if (!is_matrix_market(text)) refuse_lookalikes(text);
      return false;
    }
    return true;
  });
  if (is_binary) return;
  const std::string name = lower_case(path_);
  if (!is_matrix_market(text) && !name.ends_with(".mtx") && !name.ends_with(".mtx.gz")) {
    throw Fault("{}: this is not a .npy, .npz, .safetensors or .mtx: it starts with {}", path_, excerpt(text));
  }
  content_ = Input{path_, read_matrix_market(text, path_, warn), true};
}

std::optional<std::vector<std::string>> InputFile::names() const {
  if (const auto* archive = std::get_if<Npz>(&content_)) return archive->names();
  if (const auto* tensors = std::get_if<Safetensors>(&content_)) return tensors->names();
  const auto* index = std::get_if<ShardIndex>(&content_);
  if (index == nullptr) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& [name, shard] : *index) names.push_back(name);
  return names;
}

bool InputFile::holds(const std::string& name) const {
  if (const auto* archive = std::get_if<Npz>(&content_)) return archive->holds(name);
  if (const auto* index = std::get_if<ShardIndex>(&content_)) return index->contains(name);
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
    const std::string origin = path_ + ":" + name;
    if (const auto* archive = std::get_if<Npz>(&content_)) return {origin, archive->read(name)};
    if (const auto* tensors = std::get_if<Safetensors>(&content_)) return {origin, tensors->read(name)};
    return {origin, read_from_shard(name)};
  });
}

Dense InputFile::read_from_shard(const std::string& name) const {
  const std::string& path = std::get<ShardIndex>(content_).at(name);
  return at_place(fmt::format("it puts '{}' in the shard {}", name, path), [&] {
    if (!shards_.contains(path)) shards_.emplace(path, open_shard(path));
    const Safetensors& shard = shards_.at(path);
    if (!shard.holds(name)) throw Fault("that file holds no such tensor");
    return shard.read(name);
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

// The longest start of the word that is a file, and ends at a ':' or with the word.
std::optional<std::string> file_named_by(const std::string& word) {
  for (size_t end = word.size(); end != std::string::npos && end > 0; end = word.rfind(':', end - 1)) {
    if (access(word.substr(0, end).c_str(), F_OK) == 0) return word.substr(0, end);
  }
  return std::nullopt;
}

Input read_input(const std::string& word, uint64_t seed, const Warn& warn) {
  if (const auto number = parse_scalar(word)) {
    return {.origin = word, .array = *number, .is_rounded = is_float(number->dtype) && !parse_integer(word)};
  }
  if (word.starts_with(kRandom)) {
    return {.origin = word,
            .array = at_place(word, [&] { return random_normal(word.substr(kRandom.size()), seed); }),
            .seed = seed};
  }
  const InputFile file(file_named_by(word).value_or(word), warn);
  const size_t length = file.path().size();
  return length == word.size() ? file.read_only_array() : file.read(word.substr(length + 1));
}

Dense as_tensor(const Input& input, Dtype dtype, size_t rank) {
  Dense tensor = at_place(input.origin, [&] {
    if (input.is_rounded && is_integral(dtype))
      throw Fault("{} cannot hold the value {}", info_of(dtype).name, input.origin);
    if (input.seed && is_complex(dtype))
      return convert(random_normal(Dtype::kComplexF64, std::get<Dense>(input.array).shape, *input.seed), dtype);
    if (input.seed && !is_float(dtype))
      return random_integers(dtype, std::get<Dense>(input.array).shape, *input.seed);
    if (const auto* sparse = std::get_if<Sparse>(&input.array))
      return to_dense(as_meant_for(*sparse, dtype), dtype);
    return convert(as_meant_for(std::get<Dense>(input.array), dtype), dtype);
  });
  if (input.from_matrix_format) tensor.shape = with_rank(tensor.shape, rank);
  return tensor;
}

std::pair<Pattern, Dense> as_sparse(const Input& input, Dtype dtype, size_t rank) {
  const auto split = [&](const Sparse& matrix) -> std::pair<Pattern, Dense> {
    if (dtype == Dtype::kBool) return {pattern_of(matrix), zeros(dtype, {0})};
    return {pattern_of(matrix), values_as(matrix, dtype)};
  };
  return at_place(input.origin, [&] {
    const Shape shape = std::visit([](const auto& array) { return array.shape; }, input.array);
    if (shape.size() != rank) {
      throw Fault("it has rank {}, but the argument is a sparse matrix {}, of rank {}", shape.size(),
                  rank == 3 ? "with heads" : "without heads", rank);
    }
    if (input.seed && is_complex(dtype)) return split(nonzeros_of(as_tensor(input, dtype, rank)));
    const auto* sparse = std::get_if<Sparse>(&input.array);
    return split(sparse != nullptr ? without_zeros(as_meant_for(*sparse, dtype))
                                   : nonzeros_of(as_meant_for(std::get<Dense>(input.array), dtype)));
  });
}

}  // namespace kernelc::formats
