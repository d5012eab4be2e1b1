// Reading and writing .npy: a Python dict in text, then the elements.
#include "tools/kernelc/formats/files/npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>

#include "tools/kernelc/formats/convert.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::formats {
namespace {

struct NpyHeader {
  std::string_view descr;
  bool fortran_order = false;
  Shape shape;
  Bytes data;
};

std::string_view trimmed(std::string_view text, std::string_view ignored) {
  text.remove_prefix(std::min(text.find_first_not_of(ignored), text.size()));
  return text.substr(0, text.find_last_not_of(ignored) + 1);
}

// The rest of the dict, from the value of a key on.
std::string_view from_value_of(std::string_view dict, std::string_view key) {
  for (const char quote : {'\'', '"'}) {
    const size_t colon = dict.find(':', dict.find(fmt::format("{0}{1}{0}", quote, key)));
    if (colon != std::string_view::npos) return trimmed(dict.substr(colon + 1), " \t\n");
  }
  throw Fault("the .npy header is damaged: it has no '{}'", key);
}

std::string_view parse_descr(std::string_view text) {
  if (text.starts_with('[')) {
    throw Fault("it holds a structured array; save the field that you need as an array of its own");
  }
  const size_t end = text.find_first_of("'\"", 1);
  if (end == std::string_view::npos) throw Fault("the .npy header is damaged: its descr is {}", excerpt(text));
  return text.substr(1, end - 1);
}

Shape parse_tuple(std::string_view text) {
  const size_t end = text.find(')');
  const auto damaged = [&] { return Fault("the .npy header is damaged: its shape is {}", excerpt(text)); };
  if (!text.starts_with('(') || end == std::string_view::npos) throw damaged();
  Shape shape;
  for (std::string_view rest = trimmed(text.substr(1, end - 1), " "); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    // Python 2 wrote an L after each size.
    const std::optional<int64_t> extent = parse_integer(trimmed(item, " L"));
    if (!extent) throw damaged();
    shape.push_back(*extent);
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
  }
  return shape;
}

NpyHeader parse_header(const Bytes& file) {
  const std::string_view text = file.text();
  if (!text.starts_with(kNpyMagic)) throw Fault("this is not a .npy: it starts with {}", excerpt(text));
  constexpr size_t kLengthAt = 8;
  const auto cut = [] { return Fault("the file is cut short in its .npy header"); };
  if (text.size() < kLengthAt + sizeof(uint32_t)) throw cut();
  const int version = static_cast<unsigned char>(text[kNpyMagic.size()]);
  if (version < 1 || version > 3) throw Fault("it has .npy version {}, and kernelc reads 1 to 3", version);
  const size_t length_bytes = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
  size_t length = 0;
  std::memcpy(&length, text.data() + kLengthAt, length_bytes);
  const size_t end = kLengthAt + length_bytes + length;
  if (end > kLongestNpyHeader)
    throw Fault("its .npy header takes {}, and the limit is {}", size_text(end), size_text(kLongestNpyHeader));
  if (end > text.size()) throw cut();

  const std::string_view dict = text.substr(end - length, length);
  const std::string_view descr = parse_descr(from_value_of(dict, "descr"));
  const std::string_view order = from_value_of(dict, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) {
    throw Fault("the .npy header is damaged: its fortran_order is {}", excerpt(order));
  }
  return {descr, order.starts_with("True"), parse_tuple(from_value_of(dict, "shape")),
          file.slice(end, text.size() - end)};
}

Dtype dtype_of(std::string_view descr) {
  const std::string_view code = trimmed(descr, "<>|=");
  if (const auto dtype = dtype_spelled(&DtypeInfo::numpy, code)) return *dtype;
  const auto refusal = [&](std::string_view what) { return Fault("its dtype {} holds {}", excerpt(descr), what); };
  if (code.starts_with('c')) throw refusal("complex values of long doubles; save them as complex128");
  if (code.starts_with('O'))
    throw refusal("pickled Python objects; save a numeric array, or use scipy.sparse.save_npz");
  if (code.starts_with('S') || code.starts_with('U')) throw refusal("strings, not numbers");
  if (code.starts_with('M') || code.starts_with('m')) throw refusal("dates or durations, not numbers");
  if (code.starts_with('V') || code == "f1") {
    throw refusal(
        "raw bytes, since .npy cannot name bf16 or FP8; save them as .safetensors, as float32, or FP8 as "
        ".view(numpy.uint8)");
  }
  throw refusal("values of a type that kernelc does not know");
}

Dense with_bytes_swapped(const Dense& array) {
  Dense swapped = zeros(array.dtype, array.shape);
  const size_t width = info_of(part_dtype(array.dtype)).bytes;
  const char* from = array.bytes.data.get();
  for (size_t at = 0; at < array.bytes.size; at += width) {
    std::reverse_copy(from + at, from + at + width, swapped.bytes.data.get() + at);
  }
  return swapped;
}

std::string header_for(std::string_view descr, const Shape& shape) {
  std::string dict = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", descr,
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  constexpr size_t kPreamble = 10;
  constexpr size_t kAlignment = 64;
  dict.append(kAlignment - 1 - (kPreamble + dict.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length{1, 0, static_cast<char>(dict.size()), static_cast<char>(dict.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + dict;
}

Dense as_stored(const NpyHeader& header) {
  Dense array = view_of(header.data, dtype_of(header.descr), header.shape);
  if (array.bytes.size < header.data.size) {
    throw Fault("{} bytes follow its {}; a .npy holds one array, so save several as .npz",
                header.data.size - array.bytes.size, type_text(array.dtype, array.shape));
  }
  return array;
}

}  // namespace

void check_npy(const Bytes& file) { as_stored(parse_header(file)); }

Dense read_npy(const Bytes& file) {
  const NpyHeader header = parse_header(file);
  Dense array = as_stored(header);
  if (header.descr.starts_with('>')) array = with_bytes_swapped(array);
  if (!header.fortran_order) return array;
  std::ranges::reverse(array.shape);
  return reverse_axes(array);
}

std::string read_npy_word(const Bytes& file) {
  std::string word(parse_header(file).data.text());
  // This serves bytes and UTF-32 alike.
  std::erase(word, '\0');
  return word;
}

NpyParts npy_parts(const Dense& array) {
  const Dense stored = info_of(array.dtype).numpy.empty() ? convert(array, Dtype::kF32) : array;
  const DtypeInfo& info = info_of(stored.dtype);
  return {header_for(fmt::format("{}{}", info.bytes == 1 ? '|' : '<', info.numpy), stored.shape), stored.bytes};
}

NpyParts npy_word_parts(std::string_view word) {
  return {header_for(fmt::format("|S{}", word.size()), {}) + std::string(word), {}};
}

}  // namespace kernelc::formats
