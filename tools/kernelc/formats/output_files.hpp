// Files that are replaced all together or not at all.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tools/kernelc/formats/descriptor.hpp"
#include "tools/kernelc/formats/sink.hpp"

namespace kernelc::formats {

// A file that the command reads.
struct SourceFile {
  std::string path;
  std::string role;  // "the model"
  bool may_be_checkpoint = false;
};

class OutputFiles {
 public:
  using Writer = std::function<void(const Sink&)>;

  explicit OutputFiles(std::vector<SourceFile> sources) : sources_(std::move(sources)) {}

  // Finds out at once whether the path can be written, and leaves nothing there. The writer runs in commit().
  // A path that leads to a source or to another output, by any spelling or link, is a WrongCall.
  void add(const std::string& path, Writer writer) { add(path, std::move(writer), false); }

  // Whether the path leads to a source.
  bool is_source(const std::string& path) const;
  // As add(), for a writer that keeps what else the file holds. So it may be a source that may be a checkpoint.
  void add_checkpoint(const std::string& path, Writer writer) { add(path, std::move(writer), true); }

  bool uses_standard_output() const;

  // Writes every file with no name, then the devices and pipes, and only then puts the files in place. A fault or a
  // signal on the way leaves earlier files as they were. Links are followed, and permissions kept.
  void commit() const;

 private:
  struct Output {
    std::string path;
    Writer writer;
    std::filesystem::path target;  // with links followed
    Descriptor stream;             // open if the target is written in place
  };

  void add(const std::string& path, Writer writer, bool is_checkpoint);

  std::vector<SourceFile> sources_;
  std::vector<Output> outputs_;
};

}  // namespace kernelc::formats
