// The inputs of the command line: files of any format, numbers, and random data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tools/kernelc/formats/matrix_market.hpp"
#include "tools/kernelc/formats/npz.hpp"
#include "tools/kernelc/formats/pattern.hpp"
#include "tools/kernelc/formats/safetensors.hpp"

namespace kernelc::formats {

inline constexpr std::string_view kRandom = "random:";

struct Input {
  std::string origin;  // as the user would write it
  Array array;
  bool from_matrix_format = false;  // which has no other way to hold a vector than as one row or column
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
  std::string path_;
  std::variant<Input, Npz, Safetensors> content_;
};

// Whether the word is FILE or FILE:NAME for a file that exists.
bool names_a_file(const std::string& word);

// Reads FILE, FILE:NAME, a number or random:SHAPE.
Input read_input(const std::string& word, uint64_t seed, const Warn& warn);

// The input as an argument of this element type. A rank that does not fit is left for the runtime to refuse.
Dense as_tensor(const Input& input, Dtype dtype, size_t rank);

// The input as a sparse argument of rank 2, or 3 with heads. Its values have the element type; a bare pattern, of
// i1, has none.
std::pair<Pattern, Dense> as_sparse(const Input& input, Dtype dtype, size_t rank);

}  // namespace kernelc::formats
