// The .safetensors format: a JSON index, then the tensors.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "tools/kernelc/formats/dense.hpp"
#include "tools/kernelc/formats/sink.hpp"

namespace kernelc::formats {

bool is_safetensors(std::string_view file);

// A tensor that is never asked for is never read, so it may be of any type.
class Safetensors {
 public:
  struct Entry {
    std::string dtype;
    Shape shape;
    Bytes bytes;
  };

  explicit Safetensors(const Bytes& file);

  std::vector<std::string> names() const;
  bool holds(const std::string& name) const { return entries_.contains(name); }
  Dense read(const std::string& name) const;
  const std::map<std::string, Entry>& entries() const { return entries_; }
  // As JSON; empty if it has none.
  const std::string& metadata() const { return metadata_; }

 private:
  std::map<std::string, Entry> entries_;
  std::string metadata_;
};

void write_safetensors(std::span<const NamedDense> arrays, const Sink& sink);

// The file, with the arrays in place of any tensors of their names. Its other tensors and its metadata stay.
void update_safetensors(const Bytes& file, std::span<const NamedDense> arrays, const Sink& sink);

}  // namespace kernelc::formats
