// What the residue ops share: the form of a scheme's digits on a target, its tables, and its intermediates.
#pragma once

#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/ozaki/arguments.hpp"

namespace kernelc::cuda {

// One of the digit types of device/layouts.hpp, as data.
struct DigitFormat {
  std::string_view name;  // in the names of units
  std::string_view type;
  int bytes;
  int residue_bytes;
  int code_bits;
  uint32_t (*code)(int digit);
};

// It refers to the scheme.
class SchemeLayout {
 public:
  SchemeLayout(const numerics::Scheme& scheme, Fp8Path fp8) : scheme_(scheme), fp8_(fp8) {}

  const numerics::Scheme& scheme() const { return scheme_; }
  // SchemeTables, and the codes that follow them.
  std::string table_bytes() const;
  DigitFormat format() const;
  int parts() const { return numerics::parts_of(scheme()); }
  // For a step whose kernel has the template parameters Digits and Parts.
  std::string unit_name(std::string_view step) const;
  std::string kernel_form() const;
  int guard_products() const;
  // Of an operand's digits, whatever the Choice.
  int planes() const {
    return numerics::products_before(scheme(), scheme().count) + guard_products() * parts() * parts();
  }

  DigitPlanes digit_planes(const kc_operand& digits) const;
  static ResidueSlots residue_slots(const kc_operand& residues);
  static const SchemeTables* tables(const Queue& queue) {
    return static_cast<const SchemeTables*>(queue.constants());
  }

 private:
  const numerics::Scheme& scheme_;
  Fp8Path fp8_;
};

// An op whose kernels read the scheme's tables.
template <class Op>
class SchemeOperation : public OperationOf<Op>, protected SchemeLayout {
 public:
  template <class Source>
  SchemeOperation(const Target& target, const Source& source)
      : OperationOf<Op>(target, source), SchemeLayout(this->op().scheme, target.fp8) {}

  std::string constants() const override { return table_bytes(); }
};

}  // namespace kernelc::cuda
