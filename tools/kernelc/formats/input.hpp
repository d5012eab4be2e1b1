// The inputs of the command line: files of any format, numbers, and random data.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tools/kernelc/formats/files/matrix_market.hpp"
#include "tools/kernelc/formats/files/npz.hpp"
#include "tools/kernelc/formats/files/safetensors.hpp"
#include "tools/kernelc/formats/files/shard_index.hpp"
#include "tools/kernelc/formats/pattern.hpp"

namespace kernelc::formats {

inline constexpr std::string_view kRandom = "random:";

struct Input {
  std::string origin;  // as the user would write it
  Array array;
  bool from_matrix_format = false;  // which has no other way to hold a vector than as one row or column
  bool is_rounded = false;          // a written number that is no 64-bit integer, though its f64 may be one
  std::optional<uint64_t>
      seed;  // of `random:`, which gives an integer or a complex argument values of its own type
};

// A file whose format is told from its content. Every Fault starts with its path.
class InputFile {
 public:
  InputFile(std::string path, const Warn& warn);

  const std::string& path() const { return path_; }
  // Nothing for a format that holds one array with no name.
  std::optional<std::vector<std::string>> names() const;
  bool holds(const std::string& name) const;
  Input read(const std::string& name) const;
  Input read_only_array() const;

 private:
  Dense read_from_shard(const std::string& name) const;

  std::string path_;
  std::variant<Input, Npz, Safetensors, ShardIndex> content_;
  mutable std::map<std::string, Safetensors> shards_;  // by path; each is opened when it is first needed
};

// FILE, if the word is FILE or FILE:NAME for a file that exists.
std::optional<std::string> file_named_by(const std::string& word);
inline bool names_a_file(const std::string& word) { return file_named_by(word).has_value(); }

// Reads FILE, FILE:NAME, a number or random:SHAPE.
Input read_input(const std::string& word, uint64_t seed, const Warn& warn);

// The input as an argument of this element type. A rank that does not fit is left for the runtime to refuse.
Dense as_tensor(const Input& input, Dtype dtype, size_t rank);

// The input as a sparse argument of rank 2, or 3 with heads, whose entries are its values that are not zero. They
// have the element type; a bare pattern, of i1, has none.
std::pair<Pattern, Dense> as_sparse(const Input& input, Dtype dtype, size_t rank);

}  // namespace kernelc::formats
