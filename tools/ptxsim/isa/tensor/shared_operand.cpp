// The canonical layouts of tensor-core operands: core matrices of 8 rows, a swizzle, and two strides.
#include "tools/ptxsim/isa/tensor/shared_operand.hpp"

#include <cstring>

#include "tools/ptxsim/device/tensor_map.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr uint32_t kCoreRows = 8;
constexpr uint32_t kRowChunks = kMaxProductWords * 4 / kChunkBytes;

class Layout {
 public:
  Layout(const OperandReader& reader, uint64_t descriptor)
      : reader_(reader),
        start_(field(descriptor, 0)),
        leading_(field(descriptor, 16)),
        stride_(field(descriptor, 32)),
        span_(std::array<uint32_t, 4>{16, 128, 64, 32}[descriptor >> 62]) {
    const auto require = [&](bool holds, CUresult result, const char* complaint) {
      if (!holds)
        reader.warp.fail(result, reader.lane, fmt::format("the matrix descriptor {:#x} {}", descriptor, complaint));
    };
    require((descriptor >> 46 & 7) == (reader.unit == TensorUnit::kTcgen05 ? 1 : 0), CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "must have 1 in bits 46 to 48 for tcgen05, and 0 for wgmma");
    require((descriptor >> 49 & 0x1fff) == 0, CUDA_ERROR_NOT_SUPPORTED,
            "has a base offset, an absolute stride or 32-byte swizzle atoms, which are not simulated");
  }

  const std::byte* k_major(uint32_t row, uint32_t chunk) const {
    return read(row / kCoreRows * stride_ + row % kCoreRows * span_ +
                chunk * (span_ == kChunkBytes ? leading_ : kChunkBytes));
  }

  // Here a chunk holds neighbouring rows at one k.
  const std::byte* mn_major(uint32_t chunk, uint32_t k) const {
    if (span_ == kChunkBytes) return read(chunk * stride_ + k % kCoreRows * span_ + k / kCoreRows * leading_);
    const uint32_t along = chunk * kChunkBytes;
    return read(along % span_ + along / span_ * leading_ + k % kCoreRows * span_ + k / kCoreRows * stride_);
  }

 private:
  static uint32_t field(uint64_t descriptor, int at) { return (descriptor >> at & 0x3fff) << 4; }

  const std::byte* read(uint32_t offset) const {
    const uint32_t address = swizzled(start_ + offset, span_);
    Block& block = reader_.block;
    const std::byte* bytes = block.shared(reader_.warp, reader_.lane, address, kChunkBytes);
    block.record_shared(reader_.warp, reader_.lane, address, kChunkBytes, reader_.access, reader_.known);
    return bytes;
  }

  const OperandReader& reader_;
  uint32_t start_, leading_, stride_, span_;
};

template <class Element>
void read_mn_major(const Layout& layout, uint32_t rows, uint32_t* words) {
  constexpr uint32_t kPerChunk = kChunkBytes / sizeof(Element);
  constexpr size_t kDepth = size_t{kRowChunks} * kPerChunk;
  auto* elements = reinterpret_cast<Element*>(words);
  for (uint32_t first = 0; first < rows; first += kPerChunk) {
    for (uint32_t k = 0; k < kDepth; ++k) {
      const auto* chunk = reinterpret_cast<const Element*>(layout.mn_major(first / kPerChunk, k));
      for (uint32_t i = 0; i < std::min(kPerChunk, rows - first); ++i)
        elements[(first + i) * kDepth + k] = chunk[i];
    }
  }
}

}  // namespace

void OperandReader::read_k_major(uint64_t descriptor, int rows, int chunks, uint32_t* words) const {
  const Layout layout(*this, descriptor);
  for (int row = 0; row < rows; ++row) {
    for (int chunk = 0; chunk < chunks; ++chunk, words += kChunkBytes / 4)
      std::memcpy(words, layout.k_major(row, chunk), kChunkBytes);
  }
}

void OperandReader::read_a(uint64_t descriptor, bool transposed, Type type, int rows, uint32_t* words) const {
  if (!transposed) return read_k_major(descriptor, rows, kRowChunks, words);
  if (type == Type::kTf32) warp.fail(CUDA_ERROR_NOT_SUPPORTED, lane, "a transposed tf32 operand is not simulated");
  (bytes_of(type) == 1 ? read_mn_major<uint8_t> : read_mn_major<uint16_t>)(Layout(*this, descriptor), rows, words);
}

void OperandReader::read_b(uint64_t descriptor, bool transposed, Type type, int columns, uint32_t* words,
                           int pitch) const {
  uint32_t by_column[kMaxProductSide][kMaxProductWords];
  read_a(descriptor, transposed, type, columns, &by_column[0][0]);
  for (int word = 0; word < kMaxProductWords; ++word, words += pitch) {
    for (int column = 0; column < columns; ++column) words[column] = by_column[column][word];
  }
}

void negate_floats(Type type, uint32_t* words, int count) {
  uint32_t signs = 0;
  for (uint32_t bit = bits_of(type) - 1; bit < 32; bit += bits_of(type)) signs |= 1U << bit;
  for (int i = 0; i < count; ++i) words[i] ^= signs;
}

}  // namespace kernelc::ptxsim
