// Reading and writing .npz through libzip, in memory.
#include "tools/kernelc/formats/files/npz.hpp"

#include <zip.h>

#include <ctime>

#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/files/npy.hpp"

namespace kernelc::formats {
namespace {

constexpr std::string_view kSuffix = ".npy";
// Deflate, which NumPy uses, can't pass 1032.
constexpr size_t kMostExpansion = 1100;

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Source memory_source(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

// The archive takes a reference of its own to the source.
Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> finish(&error, zip_error_fini);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  if (!archive) throw Fault("the .npz is damaged or cut short ({})", zip_error_strerror(&error));
  zip_source_keep(source.get());
  return archive;
}

// The parts must stay where they are until the archive is closed.
bool add_member(zip_t* archive, const std::string& name, NpyParts& parts) {
  const std::array<zip_buffer_fragment_t, 2> fragments{
      {{reinterpret_cast<zip_uint8_t*>(parts.header.data()), parts.header.size()},
       {reinterpret_cast<zip_uint8_t*>(parts.data.data.get()), parts.data.size}}};
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), parts.data.size == 0 ? 1 : 2, 0);
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_UTF_8 | ZIP_FL_OVERWRITE);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  // A zip keeps local time.
  std::tm start_of_zip_time{.tm_mday = 1, .tm_year = 80, .tm_isdst = -1};
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_mtime(archive, index, std::mktime(&start_of_zip_time), 0) == 0;
}

void drain(const Source& source, const Sink& sink) {
  std::vector<char> block(size_t{1} << 20);
  zip_int64_t got = zip_source_open(source.get());
  while (got >= 0 && (got = zip_source_read(source.get(), block.data(), block.size())) > 0) {
    sink({block.data(), static_cast<size_t>(got)});
  }
  if (got < 0) throw Fault("cannot make the .npz: {}", zip_error_strerror(zip_source_error(source.get())));
}

// libzip writes to a copy of the earlier archive, which may be empty.
void write_over(std::string_view earlier, std::span<NpzMember> members, const Sink& sink) {
  const Source memory = memory_source(earlier);
  Archive archive = open_archive(memory, earlier.empty() ? ZIP_TRUNCATE : 0);
  const bool added = std::ranges::all_of(members, [&](NpzMember& member) {
    return add_member(archive.get(), member.name + std::string(kSuffix), member.parts);
  });
  if (!added || zip_close(archive.get()) != 0) throw Fault("cannot make the .npz: {}", zip_strerror(archive.get()));
  // Closing has freed it.
  std::ignore = archive.release();
  drain(memory, sink);
}

}  // namespace

Npz::Npz(Bytes file) : file_(std::move(file)), archive_(open_archive(memory_source(file_.text()), ZIP_RDONLY)) {
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
    const char* found = zip_get_name(archive_.get(), index, 0);
    const std::string_view name = found == nullptr ? "" : found;
    if (name.ends_with(kSuffix)) {
      names_.emplace_back(name.substr(0, name.size() - kSuffix.size()));
    } else {
      other_members_.emplace_back(name);
    }
  }
}

bool Npz::holds(const std::string& name) const {
  return zip_name_locate(archive_.get(), (name + std::string(kSuffix)).c_str(), 0) >= 0;
}

Bytes Npz::unpack(const std::string& name, std::string_view suffix, void (*check)(const Bytes&)) const {
  const std::string path = name + std::string(suffix);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen(archive_.get(), path.c_str(), 0),
                                                                zip_fclose);
  zip_stat_t status;
  if (!file || zip_stat(archive_.get(), path.c_str(), 0, &status) != 0) {
    throw Fault("cannot unpack {}: {}", path, zip_strerror(archive_.get()));
  }
  if (status.size / kMostExpansion > std::min<size_t>(status.comp_size, file_.size)) {
    throw Fault("{} would expand to {}, and the limit is {} times its size in the file", path,
                size_text(status.size), kMostExpansion);
  }
  Bytes bytes = allocate(status.size, path);
  size_t filled = 0;
  zip_int64_t got = 1;
  const auto fill_to = [&](size_t end) {
    constexpr size_t kLargestRead = size_t{1} << 30;
    while (filled < end && got > 0) {
      got = zip_fread(file.get(), bytes.data.get() + filled, std::min(end - filled, kLargestRead));
      filled += std::max<zip_int64_t>(got, 0);
    }
  };
  fill_to(std::min(bytes.size, kLongestNpyHeader));
  if (filled == kLongestNpyHeader) at_place(name, [&] { check(bytes); });
  fill_to(bytes.size);
  // The checksum is compared only by a read that meets the end.
  char beyond = 0;
  if (filled == bytes.size) got = zip_fread(file.get(), &beyond, 1);
  if (filled != bytes.size || got != 0) {
    throw Fault("{} is damaged: {}", path, got < 0 ? zip_file_strerror(file.get()) : "it has the wrong size");
  }
  return bytes;
}

Dense Npz::read(const std::string& name) const {
  const Bytes bytes = unpack(name, kSuffix, check_npy);
  return at_place(name, [&] { return read_npy(bytes); });
}

std::string Npz::read_word(const std::string& name) const {
  return read_npy_word(
      unpack(name, kSuffix, [](const Bytes& bytes) { throw Fault("{} is no word", size_text(bytes.size)); }));
}

Bytes Npz::read_other_member(const std::string& name) const {
  return unpack(name, "", [](const Bytes& /*unchecked*/) {});
}

void write_npz(std::span<const NamedDense> arrays, const Sink& sink) { update_npz({}, arrays, sink); }

void update_npz(const Bytes& file, std::span<const NamedDense> arrays, const Sink& sink) {
  std::vector<NpzMember> members;
  members.reserve(arrays.size());
  for (const auto& [name, array] : arrays) members.push_back({name, npy_parts(array)});
  write_over(file.text(), members, sink);
}

void write_npz_members(std::vector<NpzMember> members, const Sink& sink) { write_over({}, members, sink); }

}  // namespace kernelc::formats
