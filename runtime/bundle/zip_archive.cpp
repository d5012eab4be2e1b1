#include "runtime/bundle/zip_archive.hpp"

#include <zip.h>

#include <stdexcept>

namespace kernelc::runtime {
namespace {

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

Source source_of(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

std::unique_ptr<zip_t, decltype(&zip_discard)> open(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  zip_t* archive = zip_open_from_source(source.get(), flags, &error);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive == nullptr) throw std::runtime_error(cause);
  zip_source_keep(source.get());  // the archive has taken one reference
  return {archive, zip_discard};
}

[[noreturn]] void refuse_size(const std::string& what, uint64_t limit) {
  throw std::runtime_error(what + " expands past the limit of " + std::to_string(limit >> 20) + " MiB");
}

}  // namespace

std::string write_zip(const std::vector<std::pair<std::string, std::string>>& members) {
  constexpr zip_uint16_t kFirstOfJanuary1980 = (1 << 5) | 1;
  constexpr size_t kLargeMember = size_t{4} << 20;
  const Source target = source_of({});
  auto archive = open(target, ZIP_TRUNCATE);
  for (const auto& [name, bytes] : members) {
    Source content = source_of(bytes);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), content.get(), ZIP_FL_ENC_UTF_8);
    if (index < 0) throw std::runtime_error(name + ": " + zip_strerror(archive.get()));
    std::ignore = content.release();
    zip_file_set_dostime(archive.get(), index, 0, kFirstOfJanuary1980, 0);
    // libzip's default level takes several times as long on PTX, for a few percent. A large member is mostly hex
    // digits, which have few repeats to find, and binary weights hardly shrink at all.
    const bool is_large = bytes.size() > kLargeMember;
    zip_set_file_compression(archive.get(), index, name.ends_with(".bin") ? ZIP_CM_STORE : ZIP_CM_DEFLATE,
                             is_large ? 1 : 6);
  }
  if (zip_close(archive.get()) != 0) throw std::runtime_error(zip_strerror(archive.get()));
  std::ignore = archive.release();

  zip_stat_t status;
  if (zip_source_stat(target.get(), &status) != 0 || zip_source_open(target.get()) != 0) throw std::bad_alloc();
  std::string bytes(status.size, '\0');
  zip_source_read(target.get(), bytes.data(), bytes.size());
  return bytes;
}

ZipReader::ZipReader(std::string_view bytes, uint64_t limit)
    : archive_(open(source_of(bytes), ZIP_RDONLY | ZIP_CHECKCONS)), limit_(limit) {}

std::string ZipReader::read(const std::string& name, uint64_t limit) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen(archive_.get(), name.c_str(), 0),
                                                                zip_fclose);
  zip_stat_t claimed;
  if (!file || zip_stat(archive_.get(), name.c_str(), 0, &claimed) != 0)
    throw std::runtime_error(name + ": " + zip_strerror(archive_.get()));
  if (claimed.size > limit) refuse_size(name, limit);
  if (claimed.size > limit_ - expanded_) refuse_size("it", limit_);
  expanded_ += claimed.size;
  // Memory follows what really comes out, and libzip compares checksums only on reading the end.
  std::string bytes;
  std::string piece(1 << 16, '\0');
  while (const zip_int64_t length = zip_fread(file.get(), piece.data(), piece.size())) {
    if (length < 0) throw std::runtime_error(name + ": " + zip_file_strerror(file.get()));
    bytes.append(piece, 0, length);
    if (bytes.size() > claimed.size) throw std::runtime_error(name + " is longer than the archive says");
  }
  return bytes;
}

}  // namespace kernelc::runtime
