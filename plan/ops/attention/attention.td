include "plan/ops/scaled_output.td"

def : Section<"Attention", 4>;

defvar AttentionTypes = F32Or16Bit # ["f8E4M3FN"];
defvar KeyTypes = F32Or16Bit # Fp8;

class AttentionScales<string name> : Tensor<name, "[?, ?, ?, ?]", "", ScaleTypes, when = ["scaling != none"]>;
class CacheScales<string name> : Tensor<name, "[batch, key_heads, keys, 1]", "", F32, when = ["fp8_cache"]>;

def Attention : PlanOp<"attention"> {
  let summary = "softmax(scale·q·kᵀ)·v, for each head";
  let description = [{
    [`mask.hpp`](../../numerics/attention/mask.hpp) says which keys a query sees.

    Under `scaling = "none"`, q, k and v are all f32, all f16 or all bf16. Otherwise they are E4M3, with scales: one f32
    each for `"tensor"`; for `"block"`, an f32 for each 128 along d in q and k, and along the keys in v; for `"mxfp8"`,
    an E8M0 for each 32 likewise. The compiler lays a scaled v out with its keys contiguous, and scales what lies
    past a length as 0.

    With `fp8_cache`, `scaling` is `"none"` and q is f16 or bf16, but k and v are FP8 of one format, and each of their rows
    is multiplied by its scale. Rows that share a scale have a stride of 0.
  }];
  let sources = ["kc.attention"];
  let inputs = [
    Tensor<"q", "[batch, heads, queries, d]", "", AttentionTypes>,
    Tensor<"k", "[batch, key_heads, keys, d]", "", KeyTypes>,
    Tensor<"v", "[batch, key_heads, keys, dv]", "", KeyTypes>,
    AttentionScales<"q_scales">,
    AttentionScales<"k_scales">,
    AttentionScales<"v_scales">,
    CacheScales<"k_row_scales">,
    CacheScales<"v_row_scales">,
    Tensor<"sinks", "[heads]", "", F32, when = ["sinks"]>,
    Tensor<"lengths", "[batch]", "One outside 0 to keys is clamped, and sets `BAD_INDEX`", I32, when = ["lengths"]>,
    Tensor<"query_lengths", "[batch]", "One outside 0 to queries is clamped, and sets `BAD_OFFSET`", I32,
           when = ["query_lengths"]>,
  ];
  let outputs = [Tensor<"out", "[batch, heads, queries, dv]", "", F32Or16Bit>];
  let attributes = [
    Enum<"scaling", Scaling, "", only = ["none", "tensor", "block", "mxfp8"]>,
    Bool<"causal", "">,
    Int<"window", "0 for none. It hides only earlier keys", min = 0>,
    Bool<"sinks", "", default = "0">,
    Bool<"lengths", "", default = "0", redefined = 1>,
    Bool<"query_lengths", "", default = "0", since = 1>,
    Bool<"fp8_cache", "", default = "0", since = 1>,
    Int<"head_size", "d where the program fixes it, and else 0", min = 0, max = 256>,
    Int<"value_size", "The same for dv", min = 0, max = 256>,
    Real<"scale", "Without it, 1/√d", optional = true>,
  ];
}
