// Reading the "weight_map" of an index.json.
#include "tools/kernelc/formats/files/shard_index.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/files/safetensors.hpp"
#include "tools/kernelc/formats/gzip.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::formats {
namespace {

// So a large compressed file need not be unpacked to learn that it is no index.
constexpr size_t kTellingBytes = 4096;

}  // namespace

bool is_shard_index(std::string_view file) {
  const size_t start = file.substr(0, kTellingBytes).find_first_not_of("\xEF\xBB\xBF \t\r\n");
  return start != std::string_view::npos && file[start] == '{' && !is_safetensors(file);
}

ShardIndex read_shard_index(std::string_view file, const std::string& path) {
  constexpr size_t kLongest = 100'000'000;  // as for the header of a .safetensors
  if (file.size() > kLongest) throw Fault("it is past the limit of {} bytes on an index.json", kLongest);
  // Its shards are listed before it is read, to keep outputs off them, and a pipe can be read only once.
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent))
    throw Fault("an index.json can't come through a pipe; name the file that lies beside its shards");
  ShardIndex index;
  try {
    const auto json = nlohmann::json::parse(file);
    if (!json.contains("weight_map"))
      throw Fault("it is JSON, but not a checkpoint's index.json, as it has no \"weight_map\"");
    json.at("weight_map").get_to(index);
  } catch (const nlohmann::json::exception& error) {
    throw Fault("the index.json is damaged: {}", error.what());
  }
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  for (auto& [name, shard] : index) {
    const std::filesystem::path relative = std::filesystem::path(shard).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == "..")
      throw Fault("it puts '{}' in {}, but a shard must be in the index's folder", name, excerpt(shard));
    shard = folder / relative;
  }
  return index;
}

std::vector<std::string> shards_listed_in(const std::string& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return {};
  try {
    Bytes file = read_file(path);
    if (file.text().starts_with(kGzipMagic) && is_shard_index(gunzip_start(file, kTellingBytes)))
      file = gunzip(file);
    if (!is_shard_index(file.text())) return {};
    std::set<std::string> shards;
    for (const auto& [name, shard] : read_shard_index(file.text(), path)) shards.insert(shard);
    return {shards.begin(), shards.end()};
  } catch (const Fault&) {
    // Reading it as an input reports this, before anything is written.
    return {};
  }
}

}  // namespace kernelc::formats
