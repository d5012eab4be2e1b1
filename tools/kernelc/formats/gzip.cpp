// A file is inflated twice, first only to count. So one that is damaged, or is a bomb, costs no memory.
#include "tools/kernelc/formats/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/sink.hpp"

namespace kernelc::formats {
namespace {

// It may stop once it has made `enough` bytes.
void inflate_members(std::string_view rest, const Sink& sink, size_t enough = SIZE_MAX) {
  constexpr int kExpectGzipHeader = 16;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kExpectGzipHeader) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> finish(&stream, inflateEnd);
  std::vector<char> block(size_t{1} << 18);
  for (size_t made = 0; made < enough; made += block.size() - stream.avail_out) {
    const auto offered = static_cast<uInt>(std::min(rest.size(), block.size()));
    stream.next_in = reinterpret_cast<const Bytef*>(rest.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_BUF_ERROR) throw Fault("the gzip file is cut short");
    if (status != Z_OK && status != Z_STREAM_END)
      throw Fault("the gzip file is damaged: {}", stream.msg != nullptr ? stream.msg : zError(status));
    rest.remove_prefix(offered - stream.avail_in);
    sink({block.data(), block.size() - stream.avail_out});
    if (status == Z_OK) continue;
    // The format lets zeros pad the end.
    if (rest.find_first_not_of('\0') == std::string_view::npos) return;
    inflateReset(&stream);
  }
}

}  // namespace

std::string gunzip_start(const Bytes& file, size_t size) {
  std::string start;
  inflate_members(file.text(), [&](std::string_view part) { start += part.substr(0, size - start.size()); }, size);
  return start;
}

Bytes gunzip(const Bytes& file) {
  // The text of numbers shrinks by 3 to 10 times, and a run of one byte by 1,000.
  constexpr size_t kMostGrowth = 100;
  constexpr size_t kAlwaysAllowed = size_t{256} << 20;
  const size_t limit = std::max(kAlwaysAllowed, kMostGrowth * file.size);
  size_t size = 0;
  inflate_members(file.text(), [&](std::string_view part) {
    size += part.size();
    if (size <= limit) return;
    throw Fault("it expands past {}, the limit for a gzip file of {}; if you trust it, unpack it first",
                size_text(limit), size_text(file.size));
  });
  Bytes plain = allocate(size, "its unpacked contents");
  size_t filled = 0;
  inflate_members(file.text(),
                  [&](std::string_view part) { filled += part.copy(plain.data.get() + filled, size - filled); });
  return plain;
}

}  // namespace kernelc::formats
