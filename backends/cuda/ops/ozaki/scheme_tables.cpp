#include "backends/cuda/ops/ozaki/scheme_tables.hpp"

#include <fmt/format.h>

namespace kernelc::cuda {
namespace {

template <class Digits>
DigitFormat format_of(std::string_view name, std::string_view type) {
  return {name, type, Digits::kBytes, sizeof(typename Digits::Residue), Digits::kCodeBits, Digits::code};
}

void append_codes(std::vector<uint32_t>& codes, const DigitFormat& format, int modulus, int radix,
                  int digit_limit) {
  std::vector<numerics::DigitTriple> triples(modulus);
  if (radix != 0) numerics::fill_digit_table(modulus, radix, digit_limit, triples.data());
  for (int nearest = -modulus / 2; nearest <= modulus / 2; ++nearest) {
    const int residue = (nearest + modulus) % modulus;
    const numerics::DigitTriple& digits = triples[residue];
    codes.push_back(radix == 0 ? format.code(numerics::single_digit(residue, modulus, digit_limit))
                               : format.code(digits.low) | format.code(digits.high) << format.code_bits |
                                     format.code(digits.sum) << (2 * format.code_bits));
  }
}

}  // namespace

DigitFormat SchemeLayout::format() const {
  if (scheme().units == numerics::Units::kInt8) return format_of<Int8Digits>("int8", "Int8Digits");
  if (fp8_ == Fp8Path::kAsF16) return format_of<F16Digits>("f16", "F16Digits");
  return format_of<E4m3Digits>("e4m3", "E4m3Digits");
}

std::string SchemeLayout::unit_name(std::string_view step) const {
  return fmt::format("{}_{}{}", step, scheme().is_complex ? "complex_" : "", format().name);
}

std::string SchemeLayout::kernel_form() const { return fmt::format("{}, {}", format().type, parts()); }

int SchemeLayout::guard_products() const {
  if (scheme().contract == numerics::Contract::kStandard) return kMagnitudes + 1;
  return scheme().contract == numerics::Contract::kExact ? kPatterns + 1 : 0;
}

std::string SchemeLayout::table_bytes() const {
  SchemeTables tables{scheme(), numerics::products_before(scheme(), scheme().count)};
  std::vector<uint32_t> codes;
  for (int i = 0; i < scheme().count; ++i) {
    const int modulus = scheme().moduli[i];
    const int radix = scheme().radices[i];
    ModulusTable& table = tables.moduli[i];
    table.places = numerics::make_place_values(modulus);
    table.divisor = numerics::make_divisor(modulus);
    table.first_plane = numerics::products_before(scheme(), i);
    table.planes = numerics::products_of(scheme(), i);
    for (int plane = 0; plane < table.planes; ++plane) {
      table.weights[plane] = numerics::product_weight(modulus, radix, plane);
    }
    table.zero_codes = static_cast<int32_t>(codes.size()) + modulus / 2;
    if (scheme().units == numerics::Units::kFp8)
      append_codes(codes, format(), modulus, radix, scheme().digit_limit);
    table.end_codes = static_cast<int32_t>(codes.size());
    if (scheme().is_complex)
      tables.rooted_places[i] = numerics::make_place_values(modulus, numerics::root_of_minus_one(modulus));
    for (int part = 0; part < parts(); ++part)
      tables.bases[i * parts() + part] = numerics::make_byte_basis(scheme(), i + 1, part);
  }
  std::string bytes(reinterpret_cast<const char*>(&tables), sizeof tables);
  return bytes.append(reinterpret_cast<const char*>(codes.data()), codes.size() * sizeof(uint32_t));
}

DigitPlanes SchemeLayout::digit_planes(const kc_operand& digits) const {
  return {data_of<uint8_t>(digits), digits.shape[0], digits.shape[1],
          round_up(size_product({digits.shape[2], format().bytes}), DigitPlanes::kBlockBytes)};
}

ResidueSlots SchemeLayout::residue_slots(const kc_operand& residues) {
  const int64_t strips = divide_up(residues.shape[2], ResidueSlots::kStripColumns);
  const int64_t rows = round_up(residues.shape[1], 2);
  return {residues.data, strips, rows,
          static_cast<int64_t>(size_product({residues.shape[0], strips, rows, ResidueSlots::kStripColumns}))};
}

}  // namespace kernelc::cuda
