// The work list and the epilogue of `matmul_siblings`. Its traits are those of a `matmul`, and list the products'
// distinct fused expressions as Epilogues. So a kernel has one main loop, and a copy of the epilogue for each of
// those.
#pragma once

#include "backends/cuda/ops/linear/matmul_epilogue.cuh"
#include "backends/cuda/ops/linear/siblings/arguments.hpp"

namespace kernelc::cuda {

template <class... Exprs>
struct ExprList {};

template <class Traits, class Expr>
struct WithEpilogue : Traits {
  using Epilogue = Expr;
};

struct SiblingPass : MatmulPass {
  const MatmulArguments& job;
  int epilogue;

  template <int Rows>
  KC_HD static SiblingPass at(const SiblingArguments& all, uint32_t item) {
    int product = 0;
    uint32_t first = 0;
#pragma unroll
    for (int i = 1; i < SiblingArguments::kMostProducts; ++i) {
      if (item < all.ends[i - 1]) continue;
      product = i;
      first = all.ends[i - 1];
    }
    const MatmulArguments& own = all.products[product];
    return {MatmulPasses<Rows>(own.work)[item - first], own, all.epilogues[product]};
  }
};

// For a persistent kernel: calls visit(pass) for each pass of this block.
template <int Rows, class Visit>
KC_HD void for_each_sibling_pass(const SiblingArguments& all, const Visit& visit) {
#pragma unroll 1
  for (uint32_t item = blockIdx.x; item < all.passes(); item += gridDim.x) visit(SiblingPass::at<Rows>(all, item));
}

// It has only the general path, since the products are thin, and mostly split along k.
template <class Traits>
class SiblingEpilogue {
 public:
  KC_HD SiblingEpilogue(const SiblingPass& pass, uint32_t staging) : pass_(pass), staging_(staging) {}

  template <class Fragment, int Count>
  KC_HD void take_all(int row, int column, const Fragment (&fragments)[Count]) const {
    choose(typename Traits::Epilogues{}, pass_.epilogue,
           [&](const auto& own) { own.take_all(row, column, fragments); });
  }

  template <class Source>
  KC_HD void take_runs(int row, int column, Source source) const {
    choose(typename Traits::Epilogues{}, pass_.epilogue,
           [&](const auto& own) { own.take_runs(row, column, source); });
  }

 private:
  template <class First, class... Others, class Visit>
  KC_HD void choose(ExprList<First, Others...> /*exprs*/, int place, const Visit& visit) const {
    if constexpr (sizeof...(Others) > 0) {
      if (place > 0) return choose(ExprList<Others...>{}, place - 1, visit);
    }
    visit(MatmulEpilogue<WithEpilogue<Traits, First>>(pass_.job, pass_, staging_));
  }

  const SiblingPass& pass_;
  uint32_t staging_;
};

}  // namespace kernelc::cuda
