// Converts a block at a time, through a type that holds the source's values exactly.
#include "tools/kernelc/formats/convert.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <type_traits>

#include "numerics/narrow/narrow_float.hpp"
#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::formats {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "long double must hold every 64-bit integer");

template <class Visit>
void visit_type(Dtype dtype, const Visit& visit) {
  // clang-format off
  switch (dtype) {
    case Dtype::kBool: return visit(bool{});
    case Dtype::kI8: return visit(int8_t{});
    case Dtype::kI16: return visit(int16_t{});
    case Dtype::kI32: return visit(int32_t{});
    case Dtype::kI64: return visit(int64_t{});
    case Dtype::kU8: return visit(uint8_t{});
    case Dtype::kU16: return visit(uint16_t{});
    case Dtype::kU32: return visit(uint32_t{});
    case Dtype::kU64: return visit(uint64_t{});
    case Dtype::kE4M3: return visit(numerics::E4M3{});
    case Dtype::kE5M2: return visit(numerics::E5M2{});
    case Dtype::kE8M0: return visit(numerics::E8M0{});
    case Dtype::kF16: return visit(numerics::F16{});
    case Dtype::kBF16: return visit(numerics::BF16{});
    case Dtype::kF32: return visit(0.0F);
    case Dtype::kF64: return visit(0.0);
    case Dtype::kLongDouble: return visit(0.0L);
    case Dtype::kComplexF32:
    case Dtype::kComplexF64: throw std::logic_error("a complex array is converted by its parts");
  }
  // clang-format on
}

template <class Wide, class T>
Wide load(const char* from) {
  if constexpr (std::is_same_v<T, bool>) {
    return *from != 0;
  } else {
    T value;
    std::memcpy(&value, from, sizeof value);
    if constexpr (std::is_arithmetic_v<T>) {
      return static_cast<Wide>(value);
    } else {
      return value.to_float();
    }
  }
}

// Rounds to odd, which leaves a later rounding to fewer bits the same as a direct one.
template <class Wide>
double to_sticky_double(Wide value) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  const auto nearest = static_cast<double>(value);
  if (nearest == value || std::isnan(nearest) || (std::bit_cast<uint64_t>(nearest) & 1) != 0) return nearest;
  return std::nextafter(nearest, value > nearest ? kLargest : -kLargest);
}

// False if an integer type cannot hold the value.
template <class T, class Wide>
bool store(Wide value, T& to) {
  if constexpr (std::is_integral_v<T>) {
    // Both ends are powers of two or zero, so they are exact in Wide.
    constexpr Wide kEnd = 2 * static_cast<Wide>((std::numeric_limits<T>::max() >> 1) + 1);
    const bool in_range = value >= static_cast<Wide>(std::numeric_limits<T>::min()) && value < kEnd;
    if (!in_range) return false;
    to = static_cast<T>(value);
    return static_cast<Wide>(to) == value;
  } else if constexpr (std::is_floating_point_v<T>) {
    to = static_cast<T>(value);
  } else {
    to = T::nearest(to_sticky_double(value));
  }
  return true;
}

template <class Wide>
void convert_through(const Dense& from, const Dense& to) {
  std::array<Wide, 1024> block{};
  const size_t total = from.count();
  for (size_t first = 0; first < total; first += block.size()) {
    const size_t count = std::min(block.size(), total - first);
    visit_type(from.dtype, [&]<class T>(T) {
      const char* source = from.bytes.data.get() + first * sizeof(T);
      for (size_t i = 0; i < count; ++i) block[i] = load<Wide, T>(source + i * sizeof(T));
    });
    size_t stored = 0;
    visit_type(to.dtype, [&]<class T>(T) {
      T* target = to.elements<T>().data() + first;
      while (stored < count && store(block[stored], target[stored])) ++stored;
    });
    if (stored < count) {
      const std::string where = from.shape.empty() ? "" : " at " + index_text(from.shape, first + stored);
      throw Fault("{} cannot hold the value {}{}", info_of(to.dtype).name, block[stored], where);
    }
  }
}

Dense to_complex(const Dense& array, Dtype to) {
  const Dense parts = convert(as_parts(array), part_dtype(to));
  return is_complex(array.dtype) ? Dense{to, array.shape, parts.bytes}
                                 : join_parts(parts, zeros(parts.dtype, parts.shape));
}

}  // namespace

Dense convert(const Dense& array, Dtype to) {
  if (is_complex(to)) return to_complex(array, to);
  if (is_complex(array.dtype)) {
    throw Fault("it holds complex values, and {} would lose their imaginary parts; make the argument complex",
                info_of(to).name);
  }
  const bool aligned = reinterpret_cast<uintptr_t>(array.bytes.data.get()) % info_of(to).bytes == 0;
  // A file's true may be any byte but 0.
  const bool unchanged = array.dtype == to && to != Dtype::kBool;
  if (unchanged && aligned) return array;
  Dense result = zeros(to, array.shape);
  if (unchanged) {
    std::memcpy(result.bytes.data.get(), array.bytes.data.get(), array.bytes.size);
  } else if (array.dtype == Dtype::kF64 || info_of(array.dtype).bytes < sizeof(double)) {
    convert_through<double>(array, result);
  } else {
    convert_through<long double>(array, result);
  }
  return result;
}

std::string entry_text(const Dense& array, size_t position) {
  const size_t width = info_of(array.dtype).bytes;
  const Dense entry{array.dtype, {}, array.bytes.slice(position * width, width)};
  if (is_complex(array.dtype)) {
    const Dense parts = convert(entry, Dtype::kComplexF64);
    return fmt::format("{}{:+}j", parts.elements<double>()[0], parts.elements<double>()[1]);
  }
  if (is_float(array.dtype)) return fmt::format("{}", convert(entry, Dtype::kF64).elements<double>()[0]);
  return fmt::format("{}", convert(entry, Dtype::kI64).elements<int64_t>()[0]);
}

}  // namespace kernelc::formats
