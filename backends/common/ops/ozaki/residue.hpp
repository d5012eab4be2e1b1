// The six ops of an FP64 product by residues.
#pragma once

#include "backends/common/checks.hpp"
#include "backends/common/triangle.hpp"
#include "numerics/exact/binary64.hpp"
#include "numerics/ozaki/sample.hpp"
#include "plan/ops/ozaki/residue.gen.hpp"

namespace kernelc::backends {

struct SchemeAttributes {
  // Throws plugin::Failure if the attributes describe no scheme that can be used.
  numerics::Scheme checked(std::string_view op) const;

  ops::Units units;
  Shape moduli;
  Shape radices;
  int64_t digit_limit;
  ops::Accuracy accuracy;
  int64_t bits;
  bool is_complex;
};

// Throws unless every tensor of the op is complex just if its scheme is.
void check_elements(const plugin::Op& op, std::string_view name, const numerics::Scheme& scheme);

// `Declared` is one of the structs generated from residue.td.
template <class Declared>
struct ResidueOp : Declared {
  explicit ResidueOp(const plugin::Op& op) : Declared(op) { check_elements(op, Declared::kName, scheme); }

  void check_shapes(const typename Declared::Launch& launch) const {
    // A slice of k starts at a multiple of this.
    constexpr int64_t kSliceAlignment = 256;
    if constexpr (requires { launch.first_k; })
      require_shapes(launch.first_k >= 0 && launch.first_k % kSliceAlignment == 0, Declared::kName);
    if constexpr (requires { launch.sizes.k; })
      require(launch.sizes.k <= numerics::kMaxK / numerics::parts_of(scheme), Declared::kName,
              scheme.is_complex ? "complex residues take an inner size of at most 2^30 - 1"
                                : "residues take an inner size of at most 2^31 - 1");
  }

  numerics::Scheme scheme = SchemeAttributes{this->units,    this->moduli, this->radices, this->digit_limit,
                                             this->accuracy, this->bits,   this->complex}
                                .checked(Declared::kName);
};

// One that writes entries of the result.
template <class Declared>
struct ResidueResultOp : ResidueOp<Declared> {
  explicit ResidueResultOp(const plugin::Op& op) : ResidueOp<Declared>(op) {}

  numerics::Epilogue epilogue{this->alpha, this->beta, this->has_c};
};

struct ResidueScaleOp : ResidueOp<ops::ResidueScale> {
  explicit ResidueScaleOp(const plugin::Op& op) : ResidueOp(op) {
    scheme.prepared = static_cast<numerics::Prepared>(prepared);
    require(!sampled || (scheme.contract == numerics::Contract::kStandard && prepared != ops::Prepared::kAlone),
            kName, "only a product under the standard contract is sampled");
  }

  // These two are for an op that is `sampled`.
  numerics::SampledProduct sampled_product(const Launch& launch) const {
    const int64_t parts = numerics::parts_of(scheme);
    const auto side = [&](const kc_operand& x) {
      return numerics::SampledProduct::Side{static_cast<const double*>(x.data), parts * x.strides[0],
                                            parts * x.strides[1], parts * x.strides[2], x.shape[1]};
    };
    return {side(*launch.a), side(*launch.b), launch.sizes.batch, parts * launch.sizes.k, scheme.is_complex};
  }
  numerics::SampleCosts sample_costs(const numerics::SampledProduct& product, int32_t crowded) const {
    return numerics::SampleCosts::of(scheme, product, split_cost, product_cost, rebuild_cost, crowded);
  }
};

using ResidueSummarizeOp = ResidueOp<ops::ResidueSummarize>;
using ResidueSplitOp = ResidueOp<ops::ResidueSplit>;
using ResidueProductOp = ResidueOp<ops::ResidueProduct>;
using ResidueReconstructOp = ResidueResultOp<ops::ResidueReconstruct>;
using ResidueFallbackOp = ResidueResultOp<ops::ResidueFallback>;

}  // namespace kernelc::backends
