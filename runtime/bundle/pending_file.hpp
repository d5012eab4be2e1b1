// A file that appears whole or not at all, even if its writer is killed. The cache and the command both use it, so
// it needs nothing else of the runtime.
#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

namespace kernelc::runtime {

// It is written with no name (O_TMPFILE). It has a temporary name only for the instant before it replaces a file,
// or throughout where the file system has no unnamed files, as on NFS. That name follows from the target's, and a
// live writer holds a lock on the file, so the target's next writer removes one that a killed writer left.
// Failures throw std::system_error.
class PendingFile {
 public:
  // `extension` ends the temporary name.
  PendingFile(std::filesystem::path target, std::string extension)
      : target_(std::move(target)), extension_(std::move(extension)) {
    for (int slot = 0; access(name_in(slot).c_str(), F_OK) == 0; ++slot) remove_if_abandoned(name_in(slot));
    file_ = open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, DEFFILEMODE);
    // It can be given a name only through /proc.
    if (file_ >= 0 && !is_named(proc_path(), file_)) close(std::exchange(file_, -1));
    if (file_ < 0) {
      take_name([&](const char* name) {
        file_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
        return file_ >= 0;
      });
    }
    flock(file_, LOCK_EX);
  }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() {
    if (is_named(temporary_, file_)) unlink(temporary_.c_str());
    close(file_);
  }

  int descriptor() const { return file_; }

  // Puts the file in the target's place.
  void publish() {
    if (temporary_.empty()) {
      const auto link_as = [&](const char* name) {
        return linkat(AT_FDCWD, proc_path().c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
      };
      if (link_as(target_.c_str())) return;
      take_name(link_as);
    }
    // Where locks don't reach across machines, another writer of this target may have taken the name over.
    if (!is_named(temporary_, file_)) throw std::system_error(EBUSY, std::generic_category());
    if (rename(temporary_.c_str(), target_.c_str()) != 0) throw std::system_error(errno, std::generic_category());
    temporary_.clear();
  }

  // A hidden name beside the target, which is the same for each of its writers.
  static std::filesystem::path name_beside(const std::filesystem::path& target, std::string_view ending) {
    const size_t digest = std::hash<std::string>()(target.filename().string());
    return target.parent_path() / fmt::format(".kernelc-{:016x}{}", digest, ending);
  }

 private:
  static bool is_named(const std::filesystem::path& name, int file) {
    struct stat named{};
    struct stat opened{};
    return stat(name.c_str(), &named) == 0 && fstat(file, &opened) == 0 && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
  }

  static void remove_if_abandoned(const std::filesystem::path& name) {
    const int file = open(name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return;
    if (flock(file, LOCK_EX | LOCK_NB) == 0 && is_named(name, file)) unlink(name.c_str());
    close(file);
  }

  std::filesystem::path proc_path() const { return fmt::format("/proc/self/fd/{}", file_); }
  std::filesystem::path name_in(int slot) const {
    return name_beside(target_, fmt::format("-{}{}", slot, extension_));
  }

  // Writers of one target take the first name that is free.
  template <class Create>
  void take_name(const Create& create) {
    for (int slot = 0; temporary_.empty(); ++slot) {
      const std::filesystem::path name = name_in(slot);
      if (create(name.c_str())) {
        temporary_ = name;
      } else if (errno != EEXIST) {
        throw std::system_error(errno, std::generic_category());
      }
    }
  }

  std::filesystem::path target_;
  std::string extension_;
  std::filesystem::path temporary_;  // empty while it has no name
  int file_ = -1;
};

}  // namespace kernelc::runtime
