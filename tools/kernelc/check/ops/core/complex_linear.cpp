// Linear ops of complex numbers, by their real references: those with real coefficients part by part, and products
// as real ones of twice the terms.
#include <algorithm>
#include <cmath>

#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check::plain {
namespace {

using Inputs = std::vector<Expected>;

// ---- What both kinds of reference do to their values ----

Value part_of(const Value& value, int which) { return value.is_complex() ? value.part(which) : value; }
using check::part_of;

Value negated(const Value& value) {
  const Value result = value.copy();
  for (int64_t at = 0; at < result.count(); ++at) result[at] = -result[at];
  return result;
}
using check::negated;

bool holds_complex(const Value& value) { return value.is_complex(); }
bool holds_complex(const Expected& value) { return is_complex(value.nearest.dtype); }

// Calls move(to, which, from, count) for the runs that put the second of two arrays after the first along an axis,
// which counts from the end.
template <class Move>
void for_each_run(const Shape& shape, size_t from_end, const Move& move) {
  const int64_t run = count_of(std::span(shape).last(std::min(from_end, shape.size())));
  for (int64_t first = 0; first < count_of(shape); first += run) {
    for (const int which : {0, 1}) move(2 * first + which * run, which, first, run);
  }
}

Shape doubled(Shape shape, size_t from_end) {
  if (shape.empty()) return {2};
  shape[shape.size() - std::min(from_end, shape.size())] *= 2;
  return shape;
}

Value side_by_side(const Value& first, const Value& second, size_t from_end) {
  const Value both(first.dtype(), doubled(first.shape(), from_end));
  for_each_run(first.shape(), from_end, [&](int64_t to, int which, int64_t from, int64_t count) {
    std::copy_n(&(which == 0 ? first : second)[from], count, &both[to]);
  });
  return both;
}

// They are parts of one value, so both have enclosures or neither has.
Expected side_by_side(const Expected& first, const Expected& second, size_t from_end) {
  const Expected both{
      first.contract, formats::zeros(Dtype::kF64, doubled(first.nearest.shape, from_end)),
      first.is_exact() ? formats::Bytes{} : formats::allocate(2 * first.enclosed.size, "the bound of each entry")};
  for_each_run(first.nearest.shape, from_end, [&](int64_t to, int which, int64_t from, int64_t count) {
    const Expected& source = which == 0 ? first : second;
    std::ranges::copy(source.nearest.elements<double>().subspan(from, count), &both.nearest.elements<double>()[to]);
    if (!both.is_exact()) std::ranges::copy(source.enclosures().subspan(from, count), &both.enclosures()[to]);
  });
  return both;
}

// ---- The real inputs that give one part of the result ----

template <class T>
std::vector<T> parts_of(const SourceOp& /*op*/, const std::vector<T>& inputs, int part) {
  std::vector<T> parts;
  parts.reserve(inputs.size());
  for (const T& input : inputs) parts.push_back(part_of(input, part));
  return parts;
}

// For kc.gemm and kc.dot.
template <class T>
std::vector<T> factors_of(const SourceOp& op, const std::vector<T>& inputs, int part) {
  const bool is_dot = op.name == "kc.dot";
  const auto piece = [&](size_t side, int which) {
    const bool is_conjugated = op.attribute(is_dot      ? (side == 0 ? "conj_x" : "")
                                            : side == 0 ? "conj_a"
                                                        : "conj_b",
                                            false);
    const T taken = part_of(inputs[side], which);
    return which == 1 && is_conjugated && holds_complex(inputs[side]) ? negated(taken) : taken;
  };
  std::vector<T> parts = parts_of(op, inputs, part);
  if (!holds_complex(inputs[0]) || !holds_complex(inputs[1])) {
    for (const size_t side : {0, 1}) parts[side] = piece(side, part);
    return parts;
  }
  parts[0] = side_by_side(piece(0, 0), piece(0, 1), op.attribute("trans_a", false) ? 2 : 1);
  parts[1] = side_by_side(piece(1, part), part == 0 ? negated(piece(1, 1)) : piece(1, 0),
                          is_dot || op.attribute("trans_b", false) ? 1 : 2);
  return parts;
}

// ---- Plain references ----

template <Values (*RealInputs)(const SourceOp&, const Values&, int)>
Values by_parts(const Call& call) {
  const Value real = on_reals(call, RealInputs(call.op, call.inputs, 0), 0);
  if (!call.types[0].is_complex) return {real};
  return {Value::joined(real, on_reals(call, RealInputs(call.op, call.inputs, 1), 1))};
}

// No recipe applies to a complex product, whatever the default is.
Values gemm(const Call& call) {
  SourceOp plain = call.op;
  plain.attributes["scaling"].emplace<std::string>("none");
  return by_parts<factors_of>({plain, call.inputs, call.types, call.workers, call.trial, call.seed});
}

Values reduce(const Call& call) {
  if (call.types[0].is_complex) return by_parts<parts_of>(call);
  const Value norms = on_reals(call, {call.inputs[0].part(0)}, 0);
  const Value others = on_reals(call, {call.inputs[0].part(1)}, 1);
  for (int64_t at = 0; at < norms.count(); ++at) {
    const Real norm = std::hypot(norms[at], others[at]);
    norms[at] = call.stray(norm, working_roundoff(norms.dtype()) * norm, at);
  }
  return {norms};
}

Values spmm(const Call& call) {
  if (!std::ranges::all_of(call.inputs, &Value::is_complex)) return by_parts<parts_of>(call);
  const auto product = [&](int of_matrix, int of_x) {
    return on_reals(call, {call.inputs[0].part(of_matrix), call.inputs[1].part(of_x)}, 2 * of_matrix + of_x);
  };
  const Value by_real = Value::joined(product(0, 0), product(0, 1));
  const Value by_imaginary = Value::joined(product(1, 0), product(1, 1));
  for (int64_t at = 0; at < by_real.count(); ++at) {
    const Complex other = by_imaginary.complex_at(at);
    by_real.set(at, by_real.complex_at(at) + Complex(-other.imag(), other.real()));
  }
  return {by_real};
}

bool register_linear_rules() {
  std::map<std::string, Rule> rules{
      {"kc.gemm", gemm}, {"kc.dot", by_parts<factors_of>}, {"kc.reduce", reduce}, {"kc.spmm", spmm}};
  for (const char* name : {"arith.select", "kc.flip", "kc.gather", "kc.gather_elements", "kc.pad", "kc.roll",
                           "kc.scan", "kc.scatter", "kc.scatter_elements", "kc.stencil", "tensor.concat",
                           "tensor.extract", "tensor.from_elements", "tensor.insert_slice"}) {
    rules[name] = by_parts<parts_of>;
  }
  return register_complex_rules(std::move(rules));
}

// ---- Contracts ----

template <Inputs (*RealInputs)(const SourceOp&, const Inputs&, int)>
Expected promised_by_parts(const SourceOp& op, const Inputs& inputs, Workers& workers) {
  const Expected real = on_reals(op, RealInputs(op, inputs, 0), workers);
  return real.has_contract() ? joined(real, on_reals(op, RealInputs(op, inputs, 1), workers)) : real;
}

// With two complex operands it is left to the plain reference.
Expected promised_spmm(const SourceOp& op, const Inputs& inputs, Workers& workers) {
  return holds_complex(inputs[0]) && holds_complex(inputs[1]) ? Expected{}
                                                              : promised_by_parts<parts_of>(op, inputs, workers);
}

[[maybe_unused]] const bool kHasLinearOps = register_linear_rules() &&
                                            register_complex_reference("kc.gemm", promised_by_parts<factors_of>) &&
                                            register_complex_reference("kc.dot", promised_by_parts<factors_of>) &&
                                            register_complex_reference("kc.reduce", promised_by_parts<parts_of>) &&
                                            register_complex_reference("kc.stencil", promised_by_parts<parts_of>) &&
                                            register_complex_reference("kc.spmm", promised_spmm);

}  // namespace
}  // namespace kernelc::check::plain
