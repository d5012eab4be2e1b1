#include "runtime/bundle/cache.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <cerrno>
#include <fstream>
#include <sstream>

#include "runtime/bundle/pending_file.hpp"

namespace kernelc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEntryExtension = ".kcc";
constexpr std::string_view kPartialExtension = ".kcc-partial";

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// The key's digest is in it too, so that a file under the wrong name is a miss.
std::string first_line(const std::string& key_digest, std::string_view value) {
  return fmt::format("kernelc-cache-1 {} {}", key_digest, digest(value));
}

}  // namespace

std::optional<std::string> Cache::get(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string name = digest(key);
  std::ifstream file((folder_ / name).concat(kEntryExtension), std::ios::binary);
  std::string line;
  if (!std::getline(file, line)) return std::nullopt;
  std::ostringstream rest;
  rest << file.rdbuf();
  std::string value = std::move(rest).str();
  if (line != first_line(name, value)) return std::nullopt;
  return value;
}

void Cache::put(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  fs::create_directories(folder_);
  const std::string name = digest(key);
  const std::string entry = fmt::format("{}\n{}", first_line(name, value), value);
  try {
    PendingFile file((folder_ / name).concat(kEntryExtension), std::string(kPartialExtension));
    for (std::string_view rest = entry; !rest.empty();) {
      const ssize_t written = write(file.descriptor(), rest.data(), rest.size());
      if (written < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category());
      rest.remove_prefix(std::max<ssize_t>(written, 0));
    }
    file.publish();
  } catch (const std::system_error& failure) {
    // Another process is storing the same entry.
    if (failure.code() == std::errc::device_or_resource_busy) return;
    throw std::system_error(failure.code(), folder_.string());
  }
}

std::vector<fs::directory_entry> Cache::files() const {
  std::vector<fs::directory_entry> own;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, absent)) {
    const std::string extension = entry.path().extension();
    if (extension == kEntryExtension || extension == kPartialExtension) own.push_back(entry);
  }
  return own;
}

}  // namespace kernelc::runtime
