// A residue scheme: the contract to meet, and the longest list of moduli that may be used to meet it.
#pragma once

#include "numerics/exact/wide_integer.hpp"
#include "numerics/ozaki/logarithm.hpp"

namespace kernelc::numerics {

enum class Units : int32_t { kInt8, kFp8 };
enum class Contract : int32_t { kStandard, kExact, kBits, kNormwise };
// Which operand was split beforehand. kAlone is that earlier step, when the other operand is not known.
enum class Prepared : int32_t { kNeither, kA, kB, kAlone };

// Whether the contract fixes every bit of the result. Only then can native arithmetic not meet it.
KC_HD bool rounds_once(Contract contract) { return contract == Contract::kExact || contract == Contract::kBits; }

// The logarithm of a scaled row's 2-norm at which dense random data has a plain loop's typical error. It is also
// all that the normwise bound needs, whatever the data: see docs/internals/ozaki.md.
inline constexpr int kLoopBudget = 54 * kBit;

inline constexpr int kMaxModuli = 24;
// A kernel holds both images' residues in registers.
inline constexpr int kMaxComplexModuli = 22;
// The product of a whole list is below 2^(32 · kProductLimbs - 1).
inline constexpr int kProductLimbs = 5;
// The long accumulator's digits and the rows' sums would overflow beyond this.
inline constexpr int64_t kMaxK = (int64_t{1} << 31) - 1;

struct Scheme {
  Units units;
  Contract contract;
  int32_t bits;         // of Contract::kBits, else 0
  int32_t digit_limit;  // no digit is larger in magnitude: 128 for int8; 16 or 32 for FP8
  int32_t count;
  int32_t moduli[kMaxModuli];
  // 0 where a residue is one digit, and takes one product. Otherwise it is low + radix · high, and takes three
  // (digits.hpp). The former come first.
  int32_t radices[kMaxModuli];
  // With the first i + 1 moduli, a dot product can be rebuilt if the logarithms of the two 2-norms add up to no
  // more.
  int32_t capacity[kMaxModuli];
  Prepared prepared;
  bool is_complex;  // each modulus then has two residues for an entry (images.hpp)
};

// The real numbers in an entry, and its residues for each modulus.
KC_HD int parts_of(const Scheme& scheme) { return scheme.is_complex ? 2 : 1; }

// Each part of a complex product is scaled and guarded as a real product of twice as many terms.
KC_HD int64_t real_terms(const Scheme& scheme, int64_t size_k) { return parts_of(scheme) * size_k; }

// For one residue.
KC_HD int products_of(const Scheme& scheme, int modulus) { return scheme.radices[modulus] == 0 ? 1 : 3; }

// The low-precision products that the first `count` moduli take.
KC_HD int products_before(const Scheme& scheme, int count) {
  int products = 0;
  for (int i = 0; i < count; ++i) products += products_of(scheme, i);
  return products * parts_of(scheme);
}

// The shortest prefix with that capacity, or else the whole list.
KC_HD int count_for(const Scheme& scheme, int capacity) {
  int count = 1;
  while (count < scheme.count && scheme.capacity[count - 1] < capacity) ++count;
  return count;
}

// How many products of digits a unit can sum before the sum must move elsewhere, if its sums are exact up to
// 2^exact_bits. int32 holds one less than 2^31, so it counts as 30.
KC_HD constexpr int64_t exact_terms(int digit_limit, int exact_bits) {
  return (int64_t{1} << exact_bits) / (int64_t{digit_limit} * digit_limit);
}

KC_HD void fill_capacities(Scheme& scheme) {
  Wide<kProductLimbs> product{{1}};
  for (int i = 0; i < scheme.count; ++i) {
    product = multiply(product, scheme.moduli[i]);
    const Finite leading = leading_bits(product);
    // One bit is for the sign. The 1/256 more covers the rounding of the entries, and the error in CrtSum's
    // quotient.
    scheme.capacity[i] = log2_below(leading.mantissa) + kBit * (leading.exponent - 1) - 1;
    // An even capacity is shared equally between a and its own adjoint, whose product then has a real diagonal.
    if (scheme.is_complex) scheme.capacity[i] &= ~1;
  }
}

#ifndef __CUDACC__

namespace detail {

struct Listed {
  int modulus;
  int radix = 0;
};

// Greedy, from 256 down. One more would outgrow kProductLimbs.
inline constexpr Listed kInt8Moduli[] = {{256}, {255}, {253}, {251}, {247}, {241}, {239}, {233}, {229}, {227},
                                         {223}, {217}, {211}, {199}, {197}, {193}, {191}, {181}, {179}, {173}};

// First the prime powers that one digit covers. Then the largest primes that have a radix for which low + radix ·
// high reaches every residue while low, high and their sum are all digits; each is listed with its least such
// radix.
inline constexpr Listed kModuliForDigitsTo16[] = {
    {32},       {31},      {29},      {27},       {25},      {23},       {19},       {17},
    {13},       {11},      {769, 47}, {757, 161}, {751, 46}, {743, 113}, {739, 116}, {733, 45},
    {727, 282}, {719, 44}, {709, 53}, {701, 43},  {691, 45}, {683, 42}};
inline constexpr Listed kModuliForDigitsTo32[] = {
    {49},        {47},        {43},        {41},        {37},       {32},        {31},       {29},
    {27},        {25},        {23},        {19},        {17},       {13},        {11},       {1283, 201},
    {1279, 599}, {1249, 292}, {1223, 143}, {1201, 128}, {1193, 49}, {1181, 126}, {1171, 137}};

// The same three lists, of the moduli that have a root of -1. The first holds every prime that has one and fits a
// byte. The last ends with the largest that kProductLimbs leaves room for.
inline constexpr Listed kComplexInt8Moduli[] = {{241}, {233}, {229}, {221}, {205}, {197}, {193}, {181},
                                                {173}, {157}, {149}, {137}, {113}, {109}, {101}, {97},
                                                {89},  {73},  {61},  {53},  {37},  {29}};
inline constexpr Listed kComplexModuliForDigitsTo16[] = {
    {29},      {25},      {17},      {13},      {769, 47}, {757, 161}, {733, 45}, {709, 53}, {701, 43}, {677, 44},
    {673, 41}, {661, 43}, {653, 40}, {641, 39}, {617, 22}, {613, 21},  {601, 20}, {593, 20}, {577, 18}};
inline constexpr Listed kComplexModuliForDigitsTo32[] = {
    {41},        {37},       {29},        {25},        {17},       {13},       {1249, 292},
    {1201, 128}, {1193, 49}, {1181, 126}, {1153, 119}, {1129, 79}, {1117, 72}, {1109, 48},
    {1097, 45},  {1093, 30}, {1069, 31},  {1061, 46},  {461, 15}};

template <int Count>
void take_moduli(Scheme& scheme, const Listed (&list)[Count]) {
  static_assert(Count <= kMaxModuli);
  scheme.count = Count;
  for (int i = 0; i < Count; ++i) {
    scheme.moduli[i] = list[i].modulus;
    scheme.radices[i] = list[i].radix;
  }
}

template <class Real, class Complex>
void take_moduli(Scheme& scheme, const Real& real, const Complex& complex) {
  scheme.is_complex ? take_moduli(scheme, complex) : take_moduli(scheme, real);
}

}  // namespace detail

// `exact_bits` is the unit's, as for exact_terms. `bits` counts only under Contract::kBits.
inline Scheme make_scheme(Units units, int exact_bits, Contract contract, int bits, bool is_complex = false) {
  // An FP8 instruction sums 32 terms at once, so the digits must be small enough for that many.
  constexpr int kInstructionK = 32;
  Scheme scheme{units, contract, contract == Contract::kBits ? bits : 0};
  scheme.is_complex = is_complex;
  if (units == Units::kInt8) {
    scheme.digit_limit = 128;
    detail::take_moduli(scheme, detail::kInt8Moduli, detail::kComplexInt8Moduli);
  } else if (exact_terms(32, exact_bits) >= kInstructionK) {
    scheme.digit_limit = 32;
    detail::take_moduli(scheme, detail::kModuliForDigitsTo32, detail::kComplexModuliForDigitsTo32);
  } else {
    scheme.digit_limit = 16;
    detail::take_moduli(scheme, detail::kModuliForDigitsTo16, detail::kComplexModuliForDigitsTo16);
  }
  fill_capacities(scheme);
  // The list sizes the workspace, so it stops where more moduli would rarely be chosen.
  if (contract == Contract::kStandard) scheme.count = count_for(scheme, 138 * kBit);
  if (contract == Contract::kNormwise) scheme.count = count_for(scheme, 2 * kLoopBudget);
  if (contract == Contract::kBits) scheme.count = count_for(scheme, (2 * bits + 31) * kBit);
  return scheme;
}

// For cost models: the moduli that normally distributed data takes, with k terms (below 0 if unknown).
inline int expected_moduli(const Scheme& scheme, int64_t k) {
  if (scheme.contract == Contract::kExact) return scheme.count;
  if (!rounds_once(scheme.contract)) return count_for(scheme, 2 * kLoopBudget);
  // A row's largest entry is about four times a typical one.
  const int length = bit_length(real_terms(scheme, k > 0 ? k : 4096));
  return count_for(scheme, (2 * (scheme.bits - 2) + length) * kBit);
}

// Their products, the guard's short one aside.
inline int expected_products(const Scheme& scheme, int64_t k) {
  return products_before(scheme, expected_moduli(scheme, k));
}

#endif

}  // namespace kernelc::numerics
