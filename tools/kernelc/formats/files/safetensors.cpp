// Reading and writing .safetensors.
#include "tools/kernelc/formats/files/safetensors.hpp"

#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::formats {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr size_t kLongestIndex = 100'000'000;  // the format's own limit
constexpr int kDeepestIndex = 8;
constexpr const char* kMetadata = "__metadata__";

template <class... Arguments>
Fault damaged_index(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return Fault("the .safetensors header is damaged: {}",
               fmt::format(format, std::forward<Arguments>(arguments)...));
}

Shape counts_in(const Json& entry, const char* key, const std::string& name) {
  Shape counts;
  for (const Json& number : entry.at(key).get_ref<const Json::array_t&>()) {
    if (!number.is_number_unsigned() || number.get<uint64_t>() > INT64_MAX)
      throw damaged_index("{} has {} in its {}", name, excerpt(number.dump()), key);
    counts.push_back(number.get<int64_t>());
  }
  return counts;
}

Safetensors::Entry entry_of(const Json& entry, const std::string& name, const Bytes& data) {
  const Shape ends = counts_in(entry, "data_offsets", name);
  if (ends.size() != 2) throw damaged_index("{} needs two data_offsets", name);
  if (ends[0] > ends[1]) throw damaged_index("{} ends before it starts", name);
  if (std::cmp_greater(ends[1], data.size))
    throw Fault("the file is cut short: {} ends at byte {} of the data, and {} are there", name, ends[1],
                data.size);
  return {entry.at("dtype").get<std::string>(), counts_in(entry, "shape", name),
          data.slice(ends[0], ends[1] - ends[0])};
}

void require_apart(const std::map<std::string, Safetensors::Entry>& entries) {
  std::vector<std::tuple<const char*, const char*, std::string_view>> spans;
  for (const auto& [name, entry] : entries) {
    const char* start = entry.bytes.data.get();
    if (entry.bytes.size > 0) spans.emplace_back(start, start + entry.bytes.size, name);
  }
  std::ranges::sort(spans);
  const auto first =
      std::ranges::adjacent_find(spans, [](const auto& a, const auto& b) { return get<1>(a) > get<0>(b); });
  if (first != spans.end()) throw damaged_index("{} and {} overlap", get<2>(first[0]), get<2>(first[1]));
}

void write_entries(std::map<std::string, Safetensors::Entry> entries, const std::string& metadata,
                   std::span<const NamedDense> arrays, const Sink& sink) {
  for (const auto& [name, array] : arrays) {
    if (name == kMetadata) throw Fault("a .safetensors can't hold a tensor named {}", name);
    if (info_of(array.dtype).safetensors.empty())
      throw Fault("'{}' is {}, which a .safetensors can't hold; use .npz or .npy", name, info_of(array.dtype).name);
    entries[name] = {std::string(info_of(array.dtype).safetensors), array.shape, array.bytes};
  }
  // The format allows no gaps. A tensor's size is a multiple of its element's, known to kernelc or not, so this
  // order keeps every tensor aligned.
  std::vector<std::pair<std::string, Safetensors::Entry>> ordered(entries.begin(), entries.end());
  std::ranges::stable_sort(ordered, std::greater{},
                           [](const auto& named) { return std::gcd(named.second.bytes.size, kLengthBytes); });
  Json index = Json::object();
  if (!metadata.empty()) index[kMetadata] = Json::parse(metadata);
  size_t offset = 0;
  for (const auto& [name, entry] : ordered) {
    index[name] = {
        {"dtype", entry.dtype}, {"shape", entry.shape}, {"data_offsets", {offset, offset + entry.bytes.size}}};
    offset += entry.bytes.size;
  }
  std::string header = index.dump();
  header.append(-header.size() % kLengthBytes, ' ');
  const uint64_t length = header.size();
  sink({reinterpret_cast<const char*>(&length), kLengthBytes});
  sink(header);
  for (const auto& [name, entry] : ordered) sink(entry.bytes.text());
}

}  // namespace

// The index is far shorter than 2^48 bytes, which tells its length from text.
bool is_safetensors(std::string_view file) {
  return file.size() > kLengthBytes && file.substr(kLengthBytes - 2, 3) == std::string_view("\0\0{", 3);
}

Safetensors::Safetensors(const Bytes& file) {
  uint64_t length = 0;
  std::memcpy(&length, file.data.get(), kLengthBytes);
  if (length > file.size - kLengthBytes) throw Fault("the file is cut short in its .safetensors header");
  if (length > kLongestIndex) throw Fault("its .safetensors header is past the limit of {} bytes", kLongestIndex);
  const Bytes data = file.slice(kLengthBytes + length, file.size - kLengthBytes - length);
  std::string name;
  // A tensor is taken as soon as it is parsed, since a whole tree would hide a name that comes twice.
  const auto take = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    using enum Json::parse_event_t;
    if (depth > kDeepestIndex) throw damaged_index("it nests more than {} deep", kDeepestIndex);
    if (depth == 1 && event == key) name = parsed.get<std::string>();
    if (depth > 0 && name == kMetadata) return true;
    if (depth > 1 && event == object_start) throw damaged_index("{} has an object in one of its fields", name);
    if (depth != 1 || event == key || event == object_start) return true;
    if (event != object_end) throw damaged_index("{} is no tensor", name);
    if (!entries_.emplace(name, entry_of(parsed, name, data)).second) throw damaged_index("it has {} twice", name);
    return false;
  };
  try {
    const Json rest = Json::parse(file.text().substr(kLengthBytes, length), take);
    if (rest.contains(kMetadata)) metadata_ = rest.at(kMetadata).dump();
  } catch (const Json::exception& error) {
    throw damaged_index("{}", error.what());
  }
  require_apart(entries_);
}

std::vector<std::string> Safetensors::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

Dense Safetensors::read(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  const std::optional<Dtype> dtype = dtype_spelled(&DtypeInfo::safetensors, entry.dtype);
  if (!dtype) {
    throw Fault("{} holds {}values of type {}, which kernelc does not read", name,
                entry.dtype.starts_with('C') ? "complex " : "", excerpt(entry.dtype));
  }
  if (byte_size(*dtype, entry.shape) != entry.bytes.size) {
    throw damaged_index("{} is {}, yet has {} bytes", name, type_text(*dtype, entry.shape), entry.bytes.size);
  }
  return {*dtype, entry.shape, entry.bytes};
}

void write_safetensors(std::span<const NamedDense> arrays, const Sink& sink) {
  write_entries({}, "", arrays, sink);
}

void update_safetensors(const Bytes& file, std::span<const NamedDense> arrays, const Sink& sink) {
  if (!is_safetensors(file.text())) throw Fault("it is not a .safetensors file");
  const Safetensors earlier(file);
  write_entries(earlier.entries(), earlier.metadata(), arrays, sink);
}

}  // namespace kernelc::formats
