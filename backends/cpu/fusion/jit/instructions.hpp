// The AVX2, FMA and F16C instructions that compiled loops use, under their own names, and their VEX encodings.
#pragma once

#include <cstdint>

namespace kernelc::cpu::jit {

struct Encoding {
  enum Prefix : uint8_t { kNoPrefix, k66, kF3 };
  enum Map : uint8_t { k0F = 1, k0F38, k0F3A };
  // Which fields hold the result r, and the operands a, b and c. Only `rm` may be in memory.
  enum Form : uint8_t {
    kUnary,        // reg = r, rm = a
    kBinary,       // reg = r, vvvv = a, rm = b
    kCommutative,  // the same, or with a and b swapped
    kShift,        // reg = extension, vvvv = r, rm = a, which is a register
    kOutward,      // reg = a, rm = r
    kBlend,        // as kBinary, and c is named by the immediate
    kFused,        // a · b + c, into one of the three
  };

  Prefix prefix = kNoPrefix;
  Map map = k0F;
  uint8_t opcode = 0;
  Form form = kUnary;
  bool w = false;
  bool is_256 = true;
  uint8_t extension = 0;
  int16_t immediate = -1;  // negative if there is none

  constexpr Encoding with(int value) const {
    Encoding changed = *this;
    changed.immediate = static_cast<int16_t>(value);
    return changed;
  }
  constexpr Encoding on_128() const {
    Encoding changed = *this;
    changed.is_256 = false;
    return changed;
  }
};

// An instruction that exists for lanes of 32 bits and of 64.
struct EncodingPair {
  Encoding of_32;
  Encoding of_64;

  constexpr const Encoding& operator[](bool is_64) const { return is_64 ? of_64 : of_32; }
};

namespace x86 {

using enum Encoding::Prefix;
using enum Encoding::Map;
using enum Encoding::Form;

constexpr EncodingPair ps_and_pd(uint8_t opcode, Encoding::Form form) {
  return {{kNoPrefix, k0F, opcode, form}, {k66, k0F, opcode, form}};
}

constexpr EncodingPair by_w(uint8_t opcode, Encoding::Form form) {
  return {{k66, k0F38, opcode, form}, {k66, k0F38, opcode, form, true}};
}

constexpr Encoding shift(uint8_t opcode, uint8_t extension) {
  return {k66, k0F, opcode, kShift, false, true, extension};
}

inline constexpr EncodingPair vadd = ps_and_pd(0x58, kCommutative);
inline constexpr EncodingPair vmul = ps_and_pd(0x59, kCommutative);
inline constexpr EncodingPair vsub = ps_and_pd(0x5C, kBinary);
inline constexpr EncodingPair vdiv = ps_and_pd(0x5E, kBinary);
// These two give b if either is NaN, or both are zeros.
inline constexpr EncodingPair vmin = ps_and_pd(0x5D, kBinary);
inline constexpr EncodingPair vmax = ps_and_pd(0x5F, kBinary);
inline constexpr EncodingPair vsqrt = ps_and_pd(0x51, kUnary);
inline constexpr EncodingPair vcmp = ps_and_pd(0xC2, kBinary);
inline constexpr EncodingPair vround{{k66, k0F3A, 0x08}, {k66, k0F3A, 0x09}};
// The opcode is that of the order 132. Those of 213 and 231 follow it in steps of 0x10.
inline constexpr EncodingPair vfmadd = by_w(0x98, kFused);

inline constexpr EncodingPair vpadd{{k66, k0F, 0xFE, kCommutative}, {k66, k0F, 0xD4, kCommutative}};
inline constexpr EncodingPair vpsub{{k66, k0F, 0xFA, kBinary}, {k66, k0F, 0xFB, kBinary}};
inline constexpr EncodingPair vpcmpeq{{k66, k0F, 0x76, kCommutative}, {k66, k0F38, 0x29, kCommutative}};
inline constexpr EncodingPair vpcmpgt{{k66, k0F, 0x66, kBinary}, {k66, k0F38, 0x37, kBinary}};
inline constexpr EncodingPair vpsllv = by_w(0x47, kBinary);
inline constexpr EncodingPair vpsrlv = by_w(0x45, kBinary);
inline constexpr EncodingPair vpsll{shift(0x72, 6), shift(0x73, 6)};
inline constexpr EncodingPair vpsrl{shift(0x72, 2), shift(0x73, 2)};
inline constexpr Encoding vpsrad = shift(0x72, 4);
inline constexpr Encoding vpsravd{k66, k0F38, 0x46, kBinary};
inline constexpr Encoding vpmulld{k66, k0F38, 0x40, kCommutative};
inline constexpr Encoding vpmuludq{k66, k0F, 0xF4, kCommutative};
inline constexpr Encoding vpminsd{k66, k0F38, 0x39, kCommutative};
inline constexpr Encoding vpminud{k66, k0F38, 0x3B, kCommutative};
inline constexpr Encoding vpmaxsd{k66, k0F38, 0x3D, kCommutative};
inline constexpr Encoding vpmaxud{k66, k0F38, 0x3F, kCommutative};
inline constexpr Encoding vpabsd{k66, k0F38, 0x1E};

inline constexpr Encoding vpand{k66, k0F, 0xDB, kCommutative};
inline constexpr Encoding vpandn{k66, k0F, 0xDF, kBinary};  // ~a & b
inline constexpr Encoding vpor{k66, k0F, 0xEB, kCommutative};
inline constexpr Encoding vpxor{k66, k0F, 0xEF, kCommutative};
inline constexpr Encoding vblendvps{k66, k0F3A, 0x4A, kBlend};  // c ? b : a
inline constexpr Encoding vpblendd{k66, k0F3A, 0x02, kBinary};

inline constexpr Encoding vcvtdq2ps{kNoPrefix, k0F, 0x5B};
inline constexpr Encoding vcvttps2dq{kF3, k0F, 0x5B};
inline constexpr Encoding vcvtdq2pd{kF3, k0F, 0xE6};
inline constexpr Encoding vcvtps2pd{kNoPrefix, k0F, 0x5A};
inline constexpr Encoding vcvtpd2ps{k66, k0F, 0x5A};
inline constexpr Encoding vcvtph2ps{k66, k0F38, 0x13};
inline constexpr Encoding vcvtps2ph = Encoding{k66, k0F3A, 0x1D, kOutward}.with(0);  // to nearest
inline constexpr Encoding vpmovzxbd{k66, k0F38, 0x31};
inline constexpr Encoding vpmovzxwd{k66, k0F38, 0x33};
inline constexpr Encoding vpmovsxdq{k66, k0F38, 0x25};
inline constexpr Encoding vpmovzxdq{k66, k0F38, 0x35};
inline constexpr Encoding vpackusdw = Encoding{k66, k0F38, 0x2B, kBinary}.on_128();
inline constexpr Encoding vpackuswb = Encoding{k66, k0F, 0x67, kBinary}.on_128();

// These two take or replace the upper half.
inline constexpr Encoding vextracti128 = Encoding{k66, k0F3A, 0x39, kOutward}.with(1);
inline constexpr Encoding vinserti128 = Encoding{k66, k0F3A, 0x38, kBinary}.with(1);
inline constexpr Encoding vshufps{kNoPrefix, k0F, 0xC6, kBinary};
inline constexpr Encoding vpermq{k66, k0F3A, 0x00, kUnary, true};
inline constexpr Encoding vpbroadcastb{k66, k0F38, 0x78};
inline constexpr Encoding vpbroadcastw{k66, k0F38, 0x79};
inline constexpr Encoding vpbroadcastd{k66, k0F38, 0x58};
inline constexpr Encoding vpbroadcastq{k66, k0F38, 0x59};

inline constexpr Encoding vmovups{kNoPrefix, k0F, 0x10};
inline constexpr Encoding vmovups_out{kNoPrefix, k0F, 0x11, kOutward};
inline constexpr Encoding vmovq_out = Encoding{k66, k0F, 0xD6, kOutward}.on_128();
inline constexpr Encoding vmovq_from_integer = Encoding{k66, k0F, 0x6E, kUnary, true}.on_128();

// The immediates of vcmp.
enum Predicate { kEq = 0x00, kUnord = 0x03, kOrd = 0x07, kLt = 0x11, kGe = 0x1D, kGt = 0x1E, kLe = 0x12 };
// Those of vround, with no exception for an inexact result.
enum Rounding { kToNearest = 8, kDown, kUp, kToZero };

}  // namespace x86
}  // namespace kernelc::cpu::jit
