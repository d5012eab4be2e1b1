#ifndef KERNELC_SPARSE_FORMAT_TD
#define KERNELC_SPARSE_FORMAT_TD

include "plan/ops/plan_op.td"

def : Section<"Sparse ops", 5> {
  let description = [{
    Values are in the host's order of entries. Sums are in f64 for f64 operands, and else in f32.
  }];
}

def Format : Opaque<"format", "[rows, columns, entries]">;

class EntryValues<string name, string doc = "", list<string> when = []>
    : Tensor<name, "[entries, heads]", doc, WideFloat, when>;

defvar FormatAttributes = [
  Bool<"blocks", "Whether a `sparse.attention` on 16-bit operands will read it">,
  Bool<"transposed", "Whether a `sparse.attention_grad` will read it">,
];

def SparseFormat : PlanOp<"sparse.format"> {
  let summary = "Checks a pattern, and puts it in the plugin's own format";
  let description = [{
    It sets `BAD_INDEX` to an entry or `BAD_OFFSET` to a row. A format made from a bad pattern is still safe to use.
  }];
  let sources = ["kc.values", "kc.with_values"];
  let inputs = [Operand<"SPARSE", "pattern", "[rows, columns, entries]", "", [], []>];
  let outputs = [Format];
  let attributes = FormatAttributes;
}

def SparseEdgeFormat : PlanOp<"sparse.edge_format", 1> {
  let summary = "A `sparse.format` of the pattern that two tensors of indices give";
  let description = "It sets `BAD_INDEX` to an entry.";
  let sources = ["kc.edge_pattern"];
  let inputs = [
    Tensor<"row_indices", "[entries]", "", ["i32", "i64"]>,
    Tensor<"column_indices", "[entries]", "", ["i32", "i64"]>,
  ];
  let outputs = [Format];
  let attributes = FormatAttributes;
}

#endif  // KERNELC_SPARSE_FORMAT_TD
