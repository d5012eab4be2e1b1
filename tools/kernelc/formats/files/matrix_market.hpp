// The Matrix Market exchange format, .mtx.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tools/kernelc/formats/sink.hpp"
#include "tools/kernelc/formats/sparse.hpp"

namespace kernelc::formats {

using Warn = std::function<void(const std::string&)>;

bool is_matrix_market(std::string_view file);

// A coordinate file gives a Sparse and an array file a Dense, with any symmetry written out. Reals are f64, and a
// pattern holds ones. Every message starts with `name` and the line.
Array read_matrix_market(std::string_view file, const std::string& name, const Warn& warn);

// Writes an array of rank 0 to 2 in the array form, with digits enough to read every value back.
void write_matrix_market(const Dense& array, const Sink& sink);

// Likewise a matrix without heads, in the coordinate form.
void write_matrix_market(const Sparse& matrix, const Sink& sink);

}  // namespace kernelc::formats
