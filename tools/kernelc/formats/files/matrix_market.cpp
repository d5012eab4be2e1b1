// Reading Matrix Market files as programs really write them, and writing plain ones.
#include "tools/kernelc/formats/files/matrix_market.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <complex>
#include <type_traits>

#include "tools/kernelc/formats/convert.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::formats {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Splits text into lines of words. A line ends in LF, CR LF or CR.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {
    if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
  }

  // Moves to the next line that has words. Past the banner, a '%' starts a comment.
  bool next() {
    for (words_.clear(); words_.empty() && !rest_.empty();) split_line();
    past_banner_ = true;
    return !words_.empty();
  }
  const std::vector<std::string_view>& words() const { return words_; }
  std::string shown() const { return excerpt({words_.front().begin(), words_.back().end()}); }
  size_t number() const { return number_; }
  size_t bytes_left() const { return rest_.size(); }

 private:
  static bool is_space(char letter) { return static_cast<unsigned char>(letter) <= ' ' && letter != '\0'; }

  void split_line() {
    ++number_;
    size_t at = 0;
    for (bool in_comment = false; at < rest_.size() && rest_[at] != '\n' && rest_[at] != '\r';) {
      in_comment = in_comment || (past_banner_ && rest_[at] == '%');
      const size_t start = at++;
      if (in_comment || is_space(rest_[start])) continue;
      while (at < rest_.size() && !is_space(rest_[at])) ++at;
      words_.push_back(rest_.substr(start, at - start));
    }
    rest_.remove_prefix(std::min(at + (rest_.substr(at).starts_with("\r\n") ? 2 : 1), rest_.size()));
  }

  std::string_view rest_;
  std::vector<std::string_view> words_;
  size_t number_ = 0;
  bool past_banner_ = false;
};

enum class Symmetry { kGeneral, kSymmetric, kHermitian, kSkew };

using Complex = std::complex<double>;

// How many words a value takes.
template <class T>
constexpr size_t kWords = std::is_same_v<T, Complex> ? 2 : 1;

struct Header {
  bool coordinate = false;
  bool pattern = false;
  Dtype dtype = Dtype::kF64;
  Symmetry symmetry = Symmetry::kGeneral;
  size_t rank = 2;
  Shape shape;
  int64_t entries = 0;  // the lines of data
};

// The banner's words after "%%MatrixMarket", or nothing if the line is no banner.
std::optional<std::vector<std::string>> banner_words(Lines& lines) {
  if (!lines.next()) return std::nullopt;
  std::vector<std::string> words;
  for (const std::string_view word : lines.words()) {
    const size_t start = word.find_first_not_of('%');
    if (start != std::string_view::npos) words.push_back(lower_case(word.substr(start)));
  }
  if (words.empty() || words[0] != "matrixmarket") return std::nullopt;
  words.erase(words.begin());
  return words;
}

size_t choice_among(const std::string& word, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, word);
  if (found == choices.end()) {
    throw Fault("the banner has {} where one of these belongs: {}", excerpt(word), fmt::join(choices, ", "));
  }
  return found - choices.begin();
}

Header parse_banner(Lines& lines) {
  const auto words = banner_words(lines);
  if (!words || words->size() != 4) {
    throw Fault(
        "the first line must be a banner such as '%%MatrixMarket matrix coordinate real general', and is {}",
        lines.words().empty() ? "missing" : lines.shown());
  }
  const std::string& field = (*words)[2];
  constexpr std::array kDtypeOf{Dtype::kF64, Dtype::kF64, Dtype::kF64,
                                Dtype::kI64, Dtype::kU64, Dtype::kComplexF64};
  constexpr std::array kSymmetryOf{Symmetry::kGeneral, Symmetry::kSymmetric, Symmetry::kHermitian, Symmetry::kSkew};
  Header header{
      .coordinate = choice_among((*words)[1], {"coordinate", "array"}) == 0,
      .pattern = field == "pattern",
      .dtype =
          kDtypeOf.at(choice_among(field, {"real", "double", "pattern", "integer", "unsigned-integer", "complex"})),
      .symmetry =
          kSymmetryOf.at(choice_among((*words)[3], {"general", "symmetric", "hermitian", "skew-symmetric"})),
      .rank = choice_among((*words)[0], {"vector", "matrix"}) + 1};
  if (header.pattern && !header.coordinate) throw Fault("an array has values, so it cannot be a pattern");
  if (header.dtype == Dtype::kU64 && header.symmetry == Symmetry::kSkew) {
    throw Fault("unsigned integers cannot be skew-symmetric");
  }
  return header;
}

int64_t values_in_array(const Header& header) {
  const auto all = static_cast<int64_t>(byte_size(header.dtype, header.shape) / info_of(header.dtype).bytes);
  if (header.symmetry == Symmetry::kGeneral) return all;
  return (header.symmetry == Symmetry::kSkew ? all - header.shape[0] : all + header.shape[0]) / 2;
}

void parse_sizes(Lines& lines, Header& header) {
  const std::string expected =
      std::string(header.rank == 2 ? "ROWS COLUMNS" : "LENGTH") + (header.coordinate ? " ENTRIES" : "");
  if (!lines.next()) throw Fault("the file ends before the line that gives {}", expected);
  for (const std::string_view word : lines.words()) header.shape.push_back(parse_integer(word).value_or(-1));
  if (header.shape.size() != header.rank + (header.coordinate ? 1 : 0) || std::ranges::min(header.shape) < 0) {
    throw Fault("expected {}, and found {}", expected, lines.shown());
  }
  header.entries = header.shape.back();
  header.shape.resize(header.rank);
  if (header.symmetry != Symmetry::kGeneral && (header.rank != 2 || header.shape[0] != header.shape[1])) {
    throw Fault("the banner gives a symmetry, but {} is not square", fmt::join(header.shape, "x"));
  }
  if (!header.coordinate) header.entries = values_in_array(header);
}

template <class T>
T parse_value(std::string_view word) {
  std::optional<T> value;
  if constexpr (std::is_floating_point_v<T>) {
    value = parse_real(word);
  } else if constexpr (std::is_signed_v<T>) {
    value = parse_integer(word);
  } else {
    value = parse_unsigned(word);
  }
  if (value) return *value;
  throw Fault("{} is not {}{}", excerpt(word),
              std::is_integral_v<T> ? "a 64-bit integer, which the banner promises" : "a number",
              word.find(',') == std::string_view::npos ? "" : "; write numbers with a decimal point and no commas");
}

// From the line's last words.
template <class T>
T last_value(std::span<const std::string_view> words) {
  if constexpr (std::is_same_v<T, Complex>) {
    return {parse_value<double>(words.end()[-2]), parse_value<double>(words.back())};
  } else {
    return parse_value<T>(words.back());
  }
}

int64_t parse_index(std::string_view word, int64_t extent, std::string_view axis) {
  const std::optional<int64_t> index = parse_integer(word);
  if (!index) throw Fault("the {} {} is not a whole number", axis, excerpt(word));
  if (*index < 1 || *index > extent) {
    throw Fault("{} {} is outside 1 to {}{}", axis, *index, extent, *index == 0 ? "; indices count from 1" : "");
  }
  return *index - 1;
}

template <class T>
T mirrored(T value, Symmetry symmetry) {
  if constexpr (std::is_same_v<T, Complex>) {
    if (symmetry == Symmetry::kHermitian) return std::conj(value);
  }
  if (symmetry != Symmetry::kSkew) return value;
  if constexpr (std::is_integral_v<T>) {
    if (value == std::numeric_limits<T>::min()) throw Fault("the negative of {} does not fit in 64 bits", value);
  }
  return -value;
}

// The lines of data, with values of type T.
template <class T>
class Body {
 public:
  Body(Lines& lines, const Header& header) : lines_(lines), header_(header) {}

  Array read(const Warn& warn) {
    // A line takes two bytes or more, so a false count allocates no more than the file could fill.
    const int64_t most = std::min<int64_t>(header_.entries, lines_.bytes_left() / 2 + 1);
    stored_ = zeros(header_.dtype, {header_.coordinate && has_symmetry() ? 2 * most : most});
    values_ = stored_.elements<T>();
    if (header_.coordinate) reserve(positions_, values_.size(), kPositionsPurpose);
    for (int64_t entry = 0; entry < header_.entries; ++entry) {
      if (!lines_.next()) throw Fault("the file is cut short: it has {} of {} entries", entry, header_.entries);
      values_[entry] = header_.coordinate ? read_entry(warn) : read_lone_value();
    }
    if (lines_.next()) throw Fault("{} follows the last of its {} entries", lines_.shown(), header_.entries);
    if (header_.coordinate) return as_sparse();
    return as_dense();
  }

 private:
  bool has_symmetry() const { return header_.symmetry != Symmetry::kGeneral; }

  T read_lone_value() const {
    if (lines_.words().size() != kWords<T>) {
      throw Fault("an array has one value a line{}, column after column, and this line is {}",
                  kWords<T> == 2 ? " (REAL IMAGINARY)" : "", lines_.shown());
    }
    return last_value<T>(lines_.words());
  }

  T read_entry(const Warn& warn) {
    const auto& words = lines_.words();
    const size_t rank = header_.rank;
    if (words.size() != rank + kWords<T> && (!header_.pattern || words.size() != rank)) {
      throw Fault("expected {}{}, with spaces between, and found {}", rank == 2 ? "ROW COLUMN" : "INDEX",
                  header_.pattern  ? ""
                  : kWords<T> == 2 ? " REAL IMAGINARY"
                                   : " VALUE",
                  lines_.shown());
    }
    const Position position{parse_index(words[0], header_.shape[0], "row"),
                            rank == 2 ? parse_index(words[1], header_.shape[1], "column") : 0};
    positions_.push_back(position);
    const T value = words.size() > rank ? last_value<T>(words) : T{1};
    if (header_.pattern && value != T{1} && !std::exchange(warned_, true)) {
      warn("the banner says pattern, so every entry is 1; to use the values on these lines, change it to real");
    }
    if (header_.symmetry == Symmetry::kSkew && position.row == position.column &&
        (header_.pattern || value != T{0})) {
      throw Fault("a skew-symmetric matrix has a zero diagonal, and this line is {}", lines_.shown());
    }
    return header_.pattern ? T{1} : value;
  }

  // Either triangle may be the stored one. An entry in both could be meant once or twice.
  void refuse_mirror_pairs() const {
    const auto is_upper = [](Position at) { return at.row < at.column; };
    const auto is_lower = [](Position at) { return at.row > at.column; };
    if (std::ranges::none_of(positions_, is_upper) || std::ranges::none_of(positions_, is_lower)) return;
    std::vector<Position> sorted = positions_;
    std::ranges::sort(sorted);
    for (const auto [row, column] : sorted) {
      if (row < column && std::ranges::binary_search(sorted, Position{column, row})) {
        throw Fault(
            "the banner gives a symmetry, yet both ({0}, {1}) and ({1}, {0}) are stored; keep one "
            "triangle, or change the banner to general",
            row + 1, column + 1);
      }
    }
  }

  Sparse as_sparse() {
    if (has_symmetry()) {
      refuse_mirror_pairs();
      for (int64_t entry = 0; entry < header_.entries; ++entry) {
        const auto [row, column] = positions_[entry];
        if (row == column) continue;
        values_[positions_.size()] = mirrored(values_[entry], header_.symmetry);
        positions_.push_back({column, row});
      }
    }
    return make_sparse(header_.shape, positions_, stored_);
  }

  Dense as_dense() const {
    if (!has_symmetry()) {
      return reverse_axes({header_.dtype, {header_.shape.rbegin(), header_.shape.rend()}, stored_.bytes});
    }
    Dense full = zeros(header_.dtype, header_.shape);
    const auto elements = full.elements<T>();
    const int64_t order = header_.shape[0];
    auto value = values_.begin();
    for (int64_t column = 0; column < order; ++column) {
      for (int64_t row = column + (header_.symmetry == Symmetry::kSkew ? 1 : 0); row < order; ++row, ++value) {
        elements[column * order + row] = mirrored(*value, header_.symmetry);
        elements[row * order + column] = *value;
      }
    }
    return full;
  }

  Lines& lines_;
  const Header& header_;
  Dense stored_;
  std::span<T> values_;
  std::vector<Position> positions_;
  bool warned_ = false;
};

// Each value has a line, which starts with its position if there are any.
template <class T>
void write_values(const Dense& array, std::span<const Position> positions, const Sink& sink) {
  constexpr size_t kBlock = size_t{1} << 20;
  fmt::memory_buffer text;
  auto position = positions.begin();
  for (const T value : array.elements<T>()) {
    if (position != positions.end()) {
      fmt::format_to(fmt::appender(text), "{} {} ", position->row + 1, position->column + 1);
      ++position;
    }
    if constexpr (std::is_same_v<T, Complex>) {
      fmt::format_to(fmt::appender(text), "{} {}\n", value.real(), value.imag());
    } else {
      fmt::format_to(fmt::appender(text), "{}\n", value);
    }
    if (text.size() < kBlock) continue;
    sink({text.data(), text.size()});
    text.clear();
  }
  sink({text.data(), text.size()});
}

// How values of some type are written.
struct Field {
  std::string_view name;
  Dtype dtype;
  void (*write)(const Dense& array, std::span<const Position> positions, const Sink& sink);
};

Field field_for(Dtype dtype) {
  if (is_complex(dtype)) return {"complex", Dtype::kComplexF64, write_values<Complex>};
  if (is_float(dtype)) return {"real", Dtype::kF64, write_values<double>};
  return {"integer", Dtype::kI64, write_values<int64_t>};
}

}  // namespace

bool is_matrix_market(std::string_view file) {
  constexpr size_t kBannerWithin = 4096;
  Lines lines(file.substr(0, kBannerWithin));
  return banner_words(lines).has_value();
}

Array read_matrix_market(std::string_view file, const std::string& name, const Warn& warn) {
  Lines lines(file);
  const auto placed = [&](std::string_view message) {
    return fmt::format("{}:{}: {}", name, std::max<size_t>(lines.number(), 1), message);
  };
  const Warn warn_here = [&](const std::string& message) { warn(placed(message)); };
  try {
    Header header = parse_banner(lines);
    parse_sizes(lines, header);
    if (header.dtype == Dtype::kF64) return Body<double>(lines, header).read(warn_here);
    if (header.dtype == Dtype::kComplexF64) return Body<Complex>(lines, header).read(warn_here);
    if (header.dtype == Dtype::kI64) return Body<int64_t>(lines, header).read(warn_here);
    return Body<uint64_t>(lines, header).read(warn_here);
  } catch (const Fault& fault) {
    throw Fault("{}", placed(fault.what()));
  }
}

void write_matrix_market(const Dense& array, const Sink& sink) {
  const Field field = field_for(array.dtype);
  Shape shape = array.shape;
  shape.resize(2, 1);
  sink(fmt::format("%%MatrixMarket matrix array {} general\n{} {}\n", field.name, shape[0], shape[1]));
  field.write(convert(reverse_axes(array), field.dtype), {}, sink);
}

void write_matrix_market(const Sparse& matrix, const Sink& sink) {
  const Field field = field_for(matrix.values.dtype);
  sink(fmt::format("%%MatrixMarket matrix coordinate {} general\n{} {} {}\n", field.name, matrix.shape[0],
                   matrix.shape[1], matrix.positions.size()));
  field.write(convert(matrix.values, field.dtype), matrix.positions, sink);
}

}  // namespace kernelc::formats
