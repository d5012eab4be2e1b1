// The table of output formats.
#include "tools/kernelc/formats/output.hpp"

#include <filesystem>
#include <limits>

#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/files/matrix_market.hpp"
#include "tools/kernelc/formats/files/npy.hpp"
#include "tools/kernelc/formats/files/npz.hpp"
#include "tools/kernelc/formats/files/safetensors.hpp"
#include "tools/kernelc/formats/files/scipy_sparse.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::formats {
namespace {

constexpr size_t kAnyRank = std::numeric_limits<size_t>::max();

void write_one_npy(std::span<const NamedDense> arrays, const Sink& sink) {
  const NpyParts parts = npy_parts(arrays.front().array);
  sink(parts.header);
  sink(parts.data.text());
}

void write_one_mtx(std::span<const NamedDense> arrays, const Sink& sink) {
  write_matrix_market(arrays.front().array, sink);
}

void write_sparse_mtx(const Pattern& pattern, const Dense& values, const Sink& sink) {
  write_matrix_market(with_values(pattern, values), sink);
}

bool is_npz_checkpoint(const Bytes& file) {
  if (!file.text().starts_with(kZipMagic)) return false;
  const Npz archive(file);
  return !archive.names().empty() && !is_scipy_sparse(archive);
}

bool is_safetensors_checkpoint(const Bytes& file) { return is_safetensors(file.text()); }

std::vector<NamedDense> as_dense_arrays(std::span<const Result> results) {
  std::vector<NamedDense> arrays;
  for (const auto& [name, array, pattern] : results) {
    arrays.push_back({name, pattern ? to_dense(with_values(*pattern, array), array.dtype) : array});
  }
  return arrays;
}

constexpr std::array<OutputFormat, 4> kFormats{{
    {".npy", false, kAnyRank, write_one_npy},
    {".npz", true, kAnyRank, write_npz, write_scipy_sparse, is_npz_checkpoint, update_npz},
    {".safetensors", true, kAnyRank, write_safetensors, nullptr, is_safetensors_checkpoint, update_safetensors},
    {".mtx", false, 2, write_one_mtx, write_sparse_mtx},
}};

}  // namespace

void OutputFormat::write_results(std::span<const Result> results, const Sink& sink) const {
  if (results.size() == 1 && results[0].pattern && write_sparse != nullptr) {
    return write_sparse(*results[0].pattern, results[0].array, sink);
  }
  write(as_dense_arrays(results), sink);
}

void OutputFormat::write_checkpoint(const Bytes& earlier, std::span<const Result> results, const Sink& sink) const {
  update(earlier, as_dense_arrays(results), sink);
}

const OutputFormat& output_format(const std::string& path) {
  const std::string extension = lower_case(std::filesystem::path(path).extension().string());
  if (extension.empty()) return kFormats.front();
  const auto* found = std::ranges::find(kFormats, extension, &OutputFormat::extension);
  if (found == kFormats.end()) {
    throw WrongCall("{}: results are written as .npy, .npz, .safetensors or .mtx, not as {}", path, extension);
  }
  return *found;
}

}  // namespace kernelc::formats
