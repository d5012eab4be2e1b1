// The formats that results are written in.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "tools/kernelc/formats/pattern.hpp"
#include "tools/kernelc/formats/sink.hpp"

namespace kernelc::formats {

struct Result {
  std::string name;
  Dense array;  // of a sparse result, its values
  std::optional<Pattern> pattern;
};

struct OutputFormat {
  std::string_view extension;
  bool holds_several = false;
  size_t highest_rank = 0;
  void (*write)(std::span<const NamedDense> arrays, const Sink& sink) = nullptr;
  void (*write_sparse)(const Pattern& pattern, const Dense& values, const Sink& sink) = nullptr;
  // Of a format that can be a checkpoint: whether a file is one, and writing it again with these arrays in it.
  bool (*is_checkpoint)(const Bytes& file) = nullptr;
  void (*update)(const Bytes& file, std::span<const NamedDense> arrays, const Sink& sink) = nullptr;

  // A sparse result stays sparse if it is alone and the format can hold it.
  void write_results(std::span<const Result> results, const Sink& sink) const;
  // The checkpoint, with the results in place of any tensors of their names.
  void write_checkpoint(const Bytes& earlier, std::span<const Result> results, const Sink& sink) const;
};

// Follows the extension. A path with none, such as /dev/stdout, gets .npy; an unknown one is a WrongCall.
const OutputFormat& output_format(const std::string& path);

}  // namespace kernelc::formats
