// kc.stencil.
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"
#include "tools/kernelc/check/sum_contract.hpp"

namespace kernelc::check::plain {
namespace {

class StencilTerms {
 public:
  StencilTerms(const SourceOp& op, formats::Shape shape)
      : shape_(std::move(shape)),
        offsets_(op.attribute("offsets", SourceOp::Numbers{})),
        weights_(op.attribute("weights", SourceOp::Numbers{})),
        boundary_(op.attribute<std::string>("boundary", "zero")) {}

  // Calls add(weight, element) for those inside the grid. If the point is only copied, it gives false instead.
  template <class Add>
  bool for_each(int64_t point, const Add& add) const {
    for (size_t tap = 0; tap < weights_.size() && boundary_ == "keep"; ++tap) {
      if (neighbour(point, tap) < 0) return false;
    }
    for (size_t tap = 0; tap < weights_.size(); ++tap) {
      if (const int64_t at = neighbour(point, tap); at >= 0) add(static_cast<double>(weights_[tap]), at);
    }
    return true;
  }

 private:
  // -1 outside the grid.
  int64_t neighbour(int64_t point, size_t tap) const {
    int64_t found = 0;
    int64_t stride = 1;
    for (size_t axis = shape_.size(); axis-- > 0; stride *= shape_[axis]) {
      const int64_t size = shape_[axis];
      const int64_t at = point / stride % size + static_cast<int64_t>(offsets_[tap * shape_.size() + axis]);
      if ((at < 0 || at >= size) && boundary_ != "periodic") return -1;
      found += (at % size + size) % size * stride;
    }
    return found;
  }

  formats::Shape shape_;
  SourceOp::Numbers offsets_;
  SourceOp::Numbers weights_;
  std::string boundary_;
};

Values stencil(const Call& call) {
  const Value& u = call.inputs[0];
  const StencilTerms terms(call.op, u.shape());
  const Value result = call.result(u.shape());
  call.workers.for_each(u.count(), [&](int64_t point) {
    Sum sum;
    const bool is_summed = terms.for_each(point, [&](double weight, int64_t at) { sum.add(weight * u[at]); });
    result[point] = is_summed ? call.stray(sum.value, sum.allowance(working_roundoff(u.dtype())), point) : u[point];
  });
  return {result};
}

Expected stencil_contract(const SourceOp& op, const std::vector<Expected>& inputs, Workers& workers) {
  const auto u = inputs[0].nearest.elements<double>();
  const StencilTerms terms(op, inputs[0].nearest.shape);
  return promised_sums(op, /*is_exact=*/false, inputs, inputs[0].nearest.shape, workers,
                       [&](int64_t point, ContractSum& entry) {
                         if (!terms.for_each(point, [&](double weight, int64_t at) { entry.add(weight, u[at]); }))
                           entry.add(1, u[point]);
                       });
}

[[maybe_unused]] const bool kHasStencil =
    register_rules({{"kc.stencil", stencil}}) && register_reference("kc.stencil", stencil_contract);

}  // namespace
}  // namespace kernelc::check::plain
