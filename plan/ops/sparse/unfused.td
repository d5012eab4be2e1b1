include "plan/ops/sparse/format.td"

def SparseSddmm : PlanOp<"sparse.sddmm"> {
  let summary = "scale·q·k at each entry of a pattern";
  let sources = ["kc.sddmm"];
  let inputs = [
    Format,
    Tensor<"q", "[rows, heads, d]", "", WideFloat>,
    Tensor<"k", "[columns, heads, d]", "Of q's type", WideFloat>,
  ];
  let outputs = [EntryValues<"out">];
  let attributes = [Real<"scale", "">];
}

def SparseSoftmax : PlanOp<"sparse.softmax"> {
  let summary = "The softmax of each row's entries";
  let sources = ["kc.softmax"];
  let inputs = [Format, EntryValues<"values">];
  let outputs = [EntryValues<"out">];
}

def SparseSpmm : PlanOp<"sparse.spmm"> {
  let summary = "A sparse matrix times a dense one, for each head";
  let sources = ["kc.spmm"];
  let inputs = [Format, EntryValues<"values", "f64 if x is, and only then">,
                Tensor<"x", "[columns, heads, d]", "", WideFloat>];
  let outputs = [Tensor<"out", "[rows, heads, d]", "", WideFloat>];
}
