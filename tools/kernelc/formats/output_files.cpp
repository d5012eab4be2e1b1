// Temporaries exist only inside commit(), so that only commit() has to care about signals.
#include "tools/kernelc/formats/output_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <list>

#include "runtime/bundle/pending_file.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::formats {
namespace {

namespace fs = std::filesystem;

std::atomic<int> pending_signal = 0;

// Holds back the signals that end a process, and raises the one that came once its scope has been cleaned up.
class DeferredSignals {
 public:
  DeferredSignals() {
    struct sigaction note{};
    note.sa_handler = [](int number) { pending_signal = number; };
    for (size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals.at(i), nullptr, &earlier_.at(i));
      if (earlier_.at(i).sa_handler != SIG_IGN) sigaction(kSignals.at(i), &note, nullptr);
    }
  }
  DeferredSignals(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals.at(i), &earlier_.at(i), nullptr);
    if (const int number = pending_signal.exchange(0); number != 0) raise(number);
  }

  static void stop_if_pending() {
    if (pending_signal != 0) throw Fault("interrupted");
  }

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
  std::array<struct sigaction, kSignals.size()> earlier_{};
};

void require(bool succeeded) {
  if (!succeeded) throw Fault("cannot write: {}", std::strerror(errno));
}

// As at_place, for work that may throw std::system_error.
template <class Work>
void while_writing(const std::string& path, const Work& work) {
  try {
    at_place(path, work);
  } catch (const std::system_error& error) {
    throw Fault("{}: cannot write: {}", path, error.code().message());
  }
}

void write_to(int file, const OutputFiles::Writer& writer) {
  writer([&](std::string_view bytes) {
    constexpr size_t kBetweenSignalChecks = size_t{16} << 20;
    while (!bytes.empty()) {
      DeferredSignals::stop_if_pending();
      const ssize_t written = write(file, bytes.data(), std::min(bytes.size(), kBetweenSignalChecks));
      require(written >= 0 || errno == EINTR);
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
  });
}

bool is_own_descriptor(const fs::path& path) {
  std::error_code ignored;
  return fs::equivalent(path.parent_path(), "/proc/self/fd", ignored);
}

// A link may point to a file that is yet to be made. /dev/stdout stops at its descriptor, wherever that leads.
fs::path follow_links(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  path = fs::absolute(path, error);
  for (int links = 0; !error && links < kMostLinks; ++links) {
    path = fs::canonical(path.parent_path(), error) / path.filename();
    std::error_code absent;
    if (!error && (is_own_descriptor(path) || !fs::is_symlink(path, absent))) return path;
    if (!error) path = path.parent_path() / fs::read_symlink(path, error);
  }
  throw Fault("cannot write: {}", error ? error.message() : std::strerror(ELOOP));
}

// Not open if the target is a regular file, or is absent.
Descriptor open_stream(const fs::path& target) {
  if (is_own_descriptor(target)) {
    Descriptor copy(fcntl(parse_integer(target.filename().string()).value_or(-1), F_DUPFD_CLOEXEC, 0));
    require(static_cast<bool>(copy));
    if ((fcntl(copy.get(), F_GETFL) & O_ACCMODE) == O_RDONLY) throw Fault("it is not open for writing");
    return copy;
  }
  struct stat status{};
  if (stat(target.c_str(), &status) != 0) {
    require(errno == ENOENT);
    return Descriptor();
  }
  if (S_ISREG(status.st_mode)) {
    require(access(target.c_str(), W_OK) == 0);
    return Descriptor();
  }
  Descriptor stream(open(target.c_str(), O_WRONLY | O_CLOEXEC));
  require(static_cast<bool>(stream));
  return stream;
}

// Only a regular file can be lost: a terminal or /dev/null may be read and written alike.
bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code absent;
  return fs::is_regular_file(one, absent) && fs::equivalent(one, other, absent);
}

constexpr const char* kNewExtension = ".new";

// A new file that can replace a target, and then give it back.
class Replacement {
 public:
  Replacement(std::string shown, const fs::path& target)
      : shown_(std::move(shown)),
        target_(target),
        backup_(runtime::PendingFile::name_beside(target, ".old")),
        file_(target, kNewExtension),
        earlier_(open(target.c_str(), O_PATH | O_CLOEXEC)) {
    drop_backup();
  }

  void fill(const OutputFiles::Writer& writer) {
    const int file = file_.descriptor();
    if (struct stat earlier{}; earlier_ && fstat(earlier_.get(), &earlier) == 0) {
      // Only root may give a file away, and some file systems have no owners or modes.
      if (fchown(file, earlier.st_uid, earlier.st_gid) != 0) {
        std::ignore = fchown(file, static_cast<uid_t>(-1), earlier.st_gid);
      }
      fchmod(file, earlier.st_mode & ACCESSPERMS);
    }
    write_to(file, writer);
    // A network file system reports a full disk no sooner than this.
    require(fsync(file) == 0);
  }

  void install(bool may_be_undone) {
    // Without hard links there is no backup, and undo() leaves the new file.
    if (earlier_ && may_be_undone) std::ignore = link(target_.c_str(), backup_.c_str());
    while_writing(shown_, [&] { file_.publish(); });
    installed_ = true;
  }

  void undo() const {
    if (installed_) std::ignore = earlier_ ? rename(backup_.c_str(), target_.c_str()) : unlink(target_.c_str());
  }

  void drop_backup() const { unlink(backup_.c_str()); }

 private:
  std::string shown_;
  fs::path target_;
  fs::path backup_;
  runtime::PendingFile file_;
  // While it is open, no rename stops to free its blocks, so temporary names last only for an instant.
  Descriptor earlier_;
  bool installed_ = false;
};

}  // namespace

bool OutputFiles::is_source(const std::string& path) const {
  return std::ranges::any_of(sources_, [&](const SourceFile& source) { return is_same_file(path, source.path); });
}

void OutputFiles::add(const std::string& path, Writer writer, bool is_checkpoint) {
  if (path.empty()) throw WrongCall("an output's name is empty");
  while_writing(path, [&] {
    Output output{path, std::move(writer), follow_links(path)};
    for (const SourceFile& source : sources_) {
      if (is_checkpoint && source.may_be_checkpoint && !is_own_descriptor(output.target)) continue;
      if (is_same_file(output.target, source.path))
        throw WrongCall("this output would replace {} {}; name another file", source.role, source.path);
    }
    output.stream = open_stream(output.target);
    for (const Output& other : outputs_) {
      // What is written to one stream follows in order.
      if (other.target == output.target ? !output.stream : is_same_file(other.target, output.target))
        throw WrongCall("two outputs would be written to this one file");
    }
    if (!output.stream) {
      const DeferredSignals deferred;
      const runtime::PendingFile trial(output.target, kNewExtension);
    }
    outputs_.push_back(std::move(output));
  });
}

bool OutputFiles::uses_standard_output() const {
  return std::ranges::any_of(outputs_, [](const Output& output) {
    return is_own_descriptor(output.target) && output.target.filename() == std::to_string(STDOUT_FILENO);
  });
}

void OutputFiles::commit() const {
  const DeferredSignals deferred;
  std::list<Replacement> replacements;
  for (const Output& output : outputs_) {
    if (output.stream) continue;
    while_writing(output.path, [&] { replacements.emplace_back(output.path, output.target).fill(output.writer); });
  }
  for (const Output& output : outputs_) {
    if (output.stream) at_place(output.path, [&] { write_to(output.stream.get(), output.writer); });
  }
  DeferredSignals::stop_if_pending();
  const auto drop_backups = [&] { std::ranges::for_each(replacements, &Replacement::drop_backup); };
  try {
    for (Replacement& replacement : replacements) replacement.install(&replacement != &replacements.back());
  } catch (...) {
    for (const Replacement& replacement : replacements) replacement.undo();
    drop_backups();
    throw;
  }
  drop_backups();
}

}  // namespace kernelc::formats
