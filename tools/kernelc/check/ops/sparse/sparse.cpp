// The ops on sparse matrices, each as a few loops over the entries.
#include <algorithm>
#include <numeric>

#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"

namespace kernelc::check::plain {
namespace {

// A pattern as the row and the column of each entry.
struct Entries {
  explicit Entries(const formats::Pattern& pattern) : row_count(pattern.rows), column_count(pattern.columns) {
    const Value offsets(pattern.offsets);
    const Value indices(pattern.indices);
    rows.resize(indices.count());
    columns.resize(indices.count());
    for (int64_t entry = 0, row = 0; entry < count(); ++entry) {
      while (offsets[row + 1] <= entry) ++row;
      rows[pattern.place_of(entry)] = row;
      columns[pattern.place_of(entry)] = static_cast<int64_t>(indices[entry]);
    }
  }

  Entries transposed() const {
    Entries result = *this;
    std::swap(result.rows, result.columns);
    std::swap(result.row_count, result.column_count);
    return result;
  }

  int64_t count() const { return std::ssize(rows); }

  int64_t row_count;
  int64_t column_count;
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
};

int64_t heads_of(const Value& dense) { return dense.shape().size() == 3 ? dense.shape()[1] : 1; }

Value products_at(const Call& call, const Entries& entries, const Value& q, const Value& k, Real scale,
                  Dtype dtype) {
  const int64_t heads = heads_of(q);
  const Value result(dtype, q.shape().size() == 3 ? Shape{entries.count(), heads} : Shape{entries.count()});
  const Rows q_rows(q);
  const Rows k_rows(k);
  for (int64_t at = 0; at < result.count(); ++at) {
    const int64_t entry = at / heads;
    const int64_t head = at % heads;
    const Sum sum = q_rows.dot(entries.rows[entry] * heads + head, k_rows, entries.columns[entry] * heads + head);
    result[at] = call.stray(scale * sum.value, std::abs(scale) * sum.allowance(working_roundoff(q.dtype())), at);
  }
  return result;
}

// No weights stand for ones, and those with no heads serve every head. `masked` is empty, or says for each weight
// whether to leave it out.
Value weighted_rows(const Call& call, const Entries& entries, const Value* weights, const Value& x, Dtype dtype,
                    const std::vector<bool>& masked) {
  Shape shape = x.shape();
  shape[0] = entries.row_count;
  const Value result(dtype, shape);
  const int64_t width = count_of(std::span(shape).subspan(1));
  const int64_t heads = weights != nullptr && weights->shape().size() == 2 ? weights->shape()[1] : 1;
  std::vector<Sum> sums(result.count());
  for (int64_t entry = 0; entry < entries.count(); ++entry) {
    for (int64_t i = 0; i < width; ++i) {
      const int64_t at = entry * heads + i / (width / heads);
      if (!masked.empty() && masked[at]) continue;
      const Real weight = weights == nullptr ? 1 : (*weights)[at];
      sums[entries.rows[entry] * width + i].add(weight * x[entries.columns[entry] * width + i]);
    }
  }
  for (int64_t at = 0; at < result.count(); ++at) {
    result[at] = call.stray(sums[at].value, sums[at].allowance(working_roundoff(x.dtype())), ~at);
  }
  return result;
}

Value with_pattern(Value values, const Value& matrix) {
  values.pattern = matrix.pattern;
  return values;
}

// The run has refused bad indices by now, unless no op walks the pattern.
Values edge_pattern(const Call& call) {
  const Value& rows = call.inputs[0];
  const auto row_count = static_cast<int64_t>(call.inputs[2][0]);
  std::vector<int64_t> places(rows.count());
  std::iota(places.begin(), places.end(), 0);
  const auto row_of = [&](int64_t place) { return rows[place]; };
  std::ranges::stable_sort(places, {}, row_of);
  const Value offsets(Dtype::kI64, {row_count + 1});
  for (int64_t row = 0; row <= row_count; ++row)
    offsets[row] = std::ranges::lower_bound(places, static_cast<Real>(row), {}, row_of) - places.begin();
  const Value columns(Dtype::kI64, rows.shape());
  for (int64_t entry = 0; entry < rows.count(); ++entry) columns[entry] = call.inputs[1][places[entry]];
  Value result(Dtype::kBool, {0});
  result.pattern = {row_count, static_cast<int64_t>(call.inputs[3][0]), offsets.stored(), columns.stored(), places};
  return {result};
}

Values sddmm(const Call& call) {
  const Value& matrix = call.inputs[0];
  return {with_pattern(products_at(call, Entries(*matrix.pattern), call.inputs[1], call.inputs[2],
                                   call.op.attribute("scale", 1.0), call.types[0].dtype),
                       matrix)};
}

// Tensor cores take the weights in the type of x, when the product is fused with what made them.
Value as_multiplied(const Call& call, const Value& weights, const Value& x) {
  if (call.is_reference() || info_of(x.dtype()).bytes >= sizeof(float)) return weights;
  const Value result = weights.copy();
  const Real roundoff = x.dtype() == Dtype::kF16 ? 0x1p-12L : 0x1p-9L;
  for (int64_t at = 0; at < result.count(); ++at) {
    result[at] = call.stray(result[at], roundoff * std::abs(result[at]), at);
  }
  return result;
}

Values spmm(const Call& call) {
  const Value& matrix = call.inputs[0];
  const Value& x = call.inputs[1];
  const Value weights = matrix.dtype() == x.dtype() ? matrix : as_multiplied(call, matrix, x);
  const Value* given = matrix.dtype() == Dtype::kBool ? nullptr : &weights;
  std::vector<bool> masked;
  for (int64_t at = 0; matrix.normalized && !call.is_reference() && at < matrix.count(); ++at)
    masked.push_back(matrix[at] == 0);
  return {weighted_rows(call, Entries(*matrix.pattern), given, x, call.types[0].dtype, masked)};
}

// What the forward and the backward pass of attention share.
struct Scores {
  Scores(const Call& call, size_t bias)
      : entries(*call.inputs[0].pattern),
        heads(heads_of(call.inputs[1])),
        scale(call.op.attribute("scale", 1.0)),
        values(products_at(call, entries, call.inputs[1], call.inputs[2], scale, call.inputs[1].dtype())) {
    const Real roundoff = working_roundoff(values.dtype());
    for (int64_t at = 0; at < values.count(); ++at) {
      const Real added = bias < call.inputs.size() ? call.inputs[bias][at] : 0;
      const Real score = added == -INFINITY ? added : values[at] + added;
      masked.push_back(score == -INFINITY);
      values[at] = masked[at] ? score : call.stray(score, roundoff * (4 + std::abs(score)), at + values.count());
    }
  }

  // The place, in a tensor of [rows, heads], that a score belongs to.
  int64_t row_place(int64_t at) const { return entries.rows[at / heads] * heads + at % heads; }

  void normalize(const Value& lse) const {
    for (int64_t at = 0; at < values.count(); ++at) {
      values[at] = lse[row_place(at)] == -INFINITY ? 0 : std::exp(values[at] - lse[row_place(at)]);
    }
  }

  Entries entries;
  int64_t heads;
  Real scale;
  Value values;
  std::vector<bool> masked;
};

Values attention(const Call& call) {
  const Scores scores(call, 4);
  const Value& q = call.inputs[1];
  const Value& v = call.inputs[3];
  const Value lse(call.types.back().dtype, Shape(q.shape().begin(), q.shape().end() - 1));
  std::vector<std::vector<Real>> rows(lse.count());
  for (int64_t at = 0; at < scores.values.count(); ++at) rows[scores.row_place(at)].push_back(scores.values[at]);
  for (int64_t at = 0; at < lse.count(); ++at) {
    const Softmax softmax(rows[at]);
    lse[at] = softmax.largest + std::log(softmax.total);
  }
  scores.normalize(lse);
  const Value weights = as_multiplied(call, scores.values, v);
  Values results{weighted_rows(call, scores.entries, &weights, v, call.types[0].dtype, scores.masked)};
  if (call.types.size() > 1) results.push_back(lse);
  return results;
}

Values attention_grad(const Call& call) {
  const Scores scores(call, 7);
  const Value& out = call.inputs[4];
  const Value& out_grad = call.inputs[6];
  scores.normalize(call.inputs[5]);
  const Value grads = products_at(call, scores.entries, out_grad, call.inputs[3], 1, call.types.back().dtype);
  const Value scaled(out.dtype(), grads.shape());
  const Rows out_rows(out);
  const Rows grad_rows(out_grad);
  for (int64_t at = 0; at < grads.count(); ++at) {
    const int64_t row = scores.row_place(at);
    grads[at] = scores.masked[at] ? 0 : scores.values[at] * (grads[at] - out_rows.dot(row, grad_rows, row).value);
    scaled[at] = scores.scale * grads[at];
  }
  const Entries by_column = scores.entries.transposed();
  Values results{weighted_rows(call, scores.entries, &scaled, call.inputs[2], call.types[0].dtype, scores.masked),
                 weighted_rows(call, by_column, &scaled, call.inputs[1], call.types[1].dtype, scores.masked),
                 weighted_rows(call, by_column, &scores.values, out_grad, call.types[2].dtype, scores.masked)};
  if (call.types.size() > 3) results.push_back(grads);
  return results;
}

[[maybe_unused]] const bool kHasSparse = register_rules({
    {"kc.edge_pattern", edge_pattern},
    {"kc.sddmm", sddmm},
    {"kc.spmm", spmm},
    {"kc.sparse_attention", attention},
    {"kc.sparse_attention_grad", attention_grad},
    {"kc.values", [](const Call& call) { return Values{call.inputs[0].copy()}; }},
    {"kc.with_values", [](const Call& call) { return Values{with_pattern(call.inputs[1], call.inputs[0])}; }},
});

}  // namespace
}  // namespace kernelc::check::plain
