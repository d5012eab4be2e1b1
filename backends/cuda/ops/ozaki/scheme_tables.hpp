// What the residue ops share: the form of a scheme's digits on a target, its tables, and its intermediates.
#pragma once

#include "backends/cuda/host/operands.hpp"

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

class SchemeOperation : public Fp64Operation {
 public:
  using Fp64Operation::Fp64Operation;

  // SchemeTables, and the codes that follow them.
  std::string constants() const override;

 protected:
  const numerics::Scheme& scheme() const { return op().scheme; }
  DigitFormat format() const;
  int guard_products() const;
  // Of an operand's digits, whatever the Choice.
  int planes() const { return numerics::products_before(scheme(), scheme().count) + guard_products(); }

  DigitPlanes digit_planes(const kc_operand& digits) const;
  static ResidueSlots residue_slots(const kc_operand& residues);
  static const SchemeTables* tables(const Queue& queue) {
    return static_cast<const SchemeTables*>(queue.constants());
  }
};

}  // namespace kernelc::cuda
