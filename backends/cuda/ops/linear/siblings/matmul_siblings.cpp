// matmul_siblings: each product is set up as a `matmul` of its own is, with the same parts of k and so the same
// bits, and one kernel takes the passes of all.
#include "backends/common/ops/linear/matmul_siblings.hpp"

#include <algorithm>

#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/ops/linear/matmul.hpp"
#include "backends/cuda/ops/linear/siblings/arguments.hpp"

namespace kernelc::cuda {
namespace {

using backends::MatmulSiblingsOp;
static_assert(MatmulSiblingsOp::kMostProducts == SiblingArguments::kMostProducts);

// Gathers the products' jobs into launches.
class SiblingStarter : public MatmulStarter {
 public:
  SiblingStarter(const MatmulKernels& kernels, int32_t variant, Queue& queue, bool starts_each_alone)
      : kernels_(kernels), variant_(variant), queue_(queue), starts_each_alone_(starts_each_alone) {}

  void turn_to(int product, int32_t epilogue) {
    product_ = product;
    all_.epilogues[product] = epilogue;
  }

  void start(const MatmulArguments& job, int64_t passes) override {
    if (all_.passes() > 0 && !may_join(job, passes)) flush();
    if (all_.passes() == 0) all_.first = product_;
    all_.products[product_] = job;
    std::ranges::fill(std::span(all_.ends).subspan(product_), all_.passes() + passes);
    last_ = product_;
    if (starts_each_alone_) flush();
  }

  void flush() {
    if (all_.passes() > 0) kernels_.start(queue_, variant_, all_.passes(), all_);
    std::ranges::fill(all_.ends, 0);
  }

 private:
  // The loops that TMA feeds choose the orientations once for a launch.
  bool may_join(const MatmulArguments& job, int64_t passes) const {
    const GemmOperands& earlier = all_.products[last_].work.operands;
    const GemmOperands& own = job.work.operands;
    return product_ > last_ && all_.passes() + passes <= INT32_MAX &&
           (!kernels_.is_fed_by_tma() ||
            (own.a.transposed == earlier.a.transposed && own.b.transposed == earlier.b.transposed));
  }

  SiblingArguments all_{};
  const MatmulKernels& kernels_;
  int32_t variant_;
  Queue& queue_;
  bool starts_each_alone_;
  int product_ = 0;
  int last_ = 0;
};

class MatmulSiblings : public OperationOf<MatmulSiblingsOp> {
 public:
  MatmulSiblings(const Target& target, const plugin::Op& source) : OperationOf(target, source) {
    std::vector<std::string> distinct;
    op().for_each_product(source, [&](const plugin::Op& product) {
      const backends::FusedExpr expr = backends::MatmulOp(product).epilogue;
      const std::string code = expr_source("", expr);
      epilogues_.push_back(static_cast<int32_t>(std::ranges::find(distinct, code) - distinct.begin()));
      if (epilogues_.back() < std::ssize(distinct)) return;
      expr_sources_ += expr_source(MatmulKernels::expr_name(epilogues_.back()), expr);
      distinct.push_back(code);
    });
    op().for_each_product(source, [&](const plugin::Op& product) {
      products_.push_back(std::make_unique<Matmul>(target, product, "linear/siblings/", "matmul_siblings",
                                                   static_cast<int>(distinct.size())));
    });
  }

  TranslationUnit unit() const override {
    return generated_unit("matmul_siblings", kernels().file, kernels().all(),
                          expr_sources_ + kernels().traits_source);
  }

  // Products that run at once each have their own partial sums. Those that run alone take turns with all of it.
  size_t scratch_size(const Launch& launch) const override {
    size_t together = 0;
    size_t alone = 0;
    for (size_t i = 0; i < products_.size(); ++i) {
      together += Matmul::split_room(launch_of(i, launch));
      alone = std::max(alone, products_[i]->scratch_size(launch_of(i, launch)));
    }
    return std::max(together, alone);
  }

  // As for one product that has all their passes.
  std::vector<plugin::Variant> variants(const Launch& launch, int multiprocessors) const override {
    Extent all{};
    for (size_t i = 0; i < products_.size(); ++i) {
      const Matmul::Launch own = launch_of(i, launch);
      const int parts = products_[i]->split_for(own, multiprocessors).parts;
      all = {own.sizes.batch, own.sizes.m, all.n + parts * round_up(own.sizes.n, kernels().tiles[0].columns)};
    }
    return kernels().variants(all, 1, multiprocessors);
  }

  void launch(const Launch& launch, Queue& queue) const override {
    bool packs = false;
    for (size_t i = 0; i < products_.size(); ++i) packs = packs || products_[i]->packs(launch_of(i, launch));
    SiblingStarter starter(kernels(), launch.variant, queue, packs);
    auto* scratch = static_cast<uint8_t*>(launch.scratch);
    for (size_t i = 0; i < products_.size(); ++i) {
      Matmul::Launch own = launch_of(i, launch);
      own.scratch = scratch;
      if (!packs) scratch += Matmul::split_room(own);
      starter.turn_to(static_cast<int>(i), epilogues_[i]);
      products_[i]->launch_through(starter, own, queue);
    }
    starter.flush();
  }

 private:
  // All products have the same.
  const MatmulKernels& kernels() const { return products_[0]->kernels(); }

  Matmul::Launch launch_of(size_t product, const Launch& launch) const {
    Matmul::Launch own = backends::checked_launch(products_[product]->op(), op().launch_of(product, launch));
    products_[product]->check_limits(own);
    return own;
  }

  std::vector<std::unique_ptr<Matmul>> products_;
  std::vector<int32_t> epilogues_;  // for each product, a place among the distinct ones
  std::string expr_sources_;
};

}  // namespace

std::unique_ptr<Operation> make_matmul_siblings(const Target& target, const plugin::Op& op) {
  return std::make_unique<MatmulSiblings>(target, op);
}

}  // namespace kernelc::cuda
