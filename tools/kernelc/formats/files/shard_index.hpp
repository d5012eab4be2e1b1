// The index.json of a checkpoint that is cut into several .safetensors files.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc::formats {

// Whether the text starts as a JSON object does.
bool is_shard_index(std::string_view file);

// For each tensor, the path of its shard. Shards lie beside `path` as it is spelled, even if that is a link.
using ShardIndex = std::map<std::string, std::string>;
ShardIndex read_shard_index(std::string_view file, const std::string& path);

// None unless the path is a regular file that holds a valid index, perhaps compressed. A pipe is left unread.
std::vector<std::string> shards_listed_in(const std::string& path);

}  // namespace kernelc::formats
