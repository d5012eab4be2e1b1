#include "tools/kernelc/outputs.hpp"

#include "tools/kernelc/formats/files/shard_index.hpp"
#include "tools/kernelc/formats/input.hpp"

namespace kernelc::cli {
namespace {

// The arguments' names are not known yet, so any '=' may be that of NAME=INPUT.
std::optional<std::string> file_in_word(const std::string& word) {
  for (size_t start = 0;;) {
    if (auto path = formats::file_named_by(word.substr(start))) return path;
    start = word.find('=', start);
    if (start++ == std::string::npos) return std::nullopt;
  }
}

}  // namespace

std::vector<formats::SourceFile> configuration_files(const Context& context) {
  return {{context.setting("config_path"), "the configuration"},
          {context.setting("device_table"), "the device table"}};
}

std::vector<formats::SourceFile> files_read_by(const Context& context, const RunCall& call) {
  std::vector<formats::SourceFile> files = configuration_files(context);
  files.push_back({call.model, "the model"});
  std::vector<std::string> data = call.input_files;
  for (const std::string& word : call.inputs) {
    if (const auto path = file_in_word(word)) data.push_back(*path);
  }
  for (const std::string& path : data) {
    files.push_back({path, "the input", /*may_be_checkpoint=*/true});
    // An index says which shard holds each name, so results can't simply be added to one.
    for (const std::string& shard : formats::shards_listed_in(path)) files.push_back({shard, "the shard"});
  }
  return files;
}

}  // namespace kernelc::cli
