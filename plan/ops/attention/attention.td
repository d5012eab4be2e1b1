include "plan/ops/scaled_output.td"

def : Section<"Attention", 4>;

defvar AttentionTypes = F32Or16Bit # ["f8E4M3FN"];
defvar KeyTypes = F32Or16Bit # Fp8;

class AttentionScales<string name> : Tensor<name, "[?, ?, ?, ?]", "", ScaleTypes, when = ["scaling != none"]>;
class CacheScales<string name> : Tensor<name, "[key_batch, key_heads, keys, 1]", "", F32, when = ["fp8_cache"]>;
class SequenceOffsets<string name>
    : Tensor<name, "[?]", "One more than the sequences. One that is out of range, or lower than the one before, is "
                          "clamped and sets `BAD_OFFSET`", I32, when = [name]>;

// Which key is the own key of a sequence's queries: the last's is the last, or the first's is the first.
def CausalAlignment : EnumType<[Case<"last">, Case<"first">]>;

def Attention : PlanOp<"attention"> {
  let summary = "softmax(scale·q·kᵀ)·v, for each head";
  let description = [{
    [`sequences.hpp`](../../numerics/attention/sequences.hpp) says where each sequence's queries and keys lie, and
    [`mask.hpp`](../../numerics/attention/mask.hpp) which keys a query sees. A fault's place is the number of its sequence.

    | With | A sequence's queries are | With | Its keys and values are |
    |---|---|---|---|
    | | one place along `batch` | | one place along `key_batch` |
    | `query_offsets` | a run of `queries`, and `batch` is 1. Rows of no sequence give zeros | `key_offsets` | a run of `keys`, and `key_batch` is 1 |
    | | | `page_table` | those of its pages. `key_batch` counts the pages, and `keys` is the size of one |

    `scores` and `bias` range over [batch, heads, queries, key places]. A query's coordinates are those of its row in q. A
    key's place is its row in k, or with a `page_table` its position in its sequence, up to pages × keys. A score is
    scale·q·k, then what `scores` makes of that, and then `bias` is added. A key that the mask or `bias` hides, or for which
    `scores` yields minus infinity, reaches no result, whatever its rows of k and v hold. A finite bias hides nothing, however low it is.

    Under `scaling = "none"`, q, k and v are all f32, all f16 or all bf16. Otherwise they are E4M3, with scales: one f32
    each for `"tensor"`; for `"block"`, an f32 for each 128 along d in q and k, and along the keys in v; for `"mxfp8"`,
    an E8M0 for each 32 likewise. The compiler lays a scaled v out with its keys contiguous, and scales what lies
    past a length as 0. Such an op has no offsets and no `page_table`.

    With `fp8_cache`, `scaling` is `"none"` and q is f16 or bf16, but k and v are FP8 of one format, and each of their rows
    is multiplied by its scale. Rows that share a scale have a stride of 0.
  }];
  let sources = ["kc.attention"];
  let inputs = [
    Tensor<"q", "[batch, heads, queries, d]", "", AttentionTypes>,
    Tensor<"k", "[key_batch, key_heads, keys, d]", "", KeyTypes>,
    Tensor<"v", "[key_batch, key_heads, keys, dv]", "", KeyTypes>,
    AttentionScales<"q_scales">,
    AttentionScales<"k_scales">,
    AttentionScales<"v_scales">,
    CacheScales<"k_row_scales">,
    CacheScales<"v_row_scales">,
    Tensor<"sinks", "[heads]", "", F32, when = ["sinks"]>,
    Tensor<"lengths", "[?]", "For each sequence. One outside 0 to its keys is clamped, and sets `BAD_INDEX`", I32,
           when = ["lengths"]>,
    Tensor<"query_lengths", "[?]", "For each sequence. One outside 0 to its queries is clamped, and sets `BAD_OFFSET`",
           I32, when = ["query_lengths"]>,
    SequenceOffsets<"query_offsets">,
    SequenceOffsets<"key_offsets">,
    Tensor<"page_table", "[?, ?]", "Each sequence's pages, in order. One that is out of range is clamped, and sets "
                                   "`BAD_INDEX` if it holds a key that the mask shows to a query", I32,
           when = ["page_table"]>,
    Tensor<"bias", "[batch, heads, queries, ?]", "False and minus infinity hide a key, and true adds nothing. An axis "
                                                 "that is broadcast has a stride of 0", ["i1"] # F32Or16Bit,
           when = ["bias"]>,
    FusedOperands,
  ];
  let outputs = [Tensor<"out", "[batch, heads, queries, dv]", "", F32Or16Bit>];
  let attributes = [
    Enum<"scaling", Scaling, "", only = ["none", "tensor", "block", "mxfp8"]>,
    Bool<"causal", "">,
    Int<"window", "0 for none. It hides only earlier keys", min = 0>,
    Bool<"sinks", "", default = "0">,
    Bool<"lengths", "", default = "0", redefined = 1>,
    Bool<"query_lengths", "", default = "0", since = 1>,
    Bool<"query_offsets", "", default = "0", since = 1>,
    Bool<"key_offsets", "", default = "0", since = 1>,
    Bool<"page_table", "", default = "0", since = 1>,
    Bool<"bias", "", default = "0", since = 1>,
    Enum<"align", CausalAlignment, "The end at which queries and keys line up, for `causal` and `window`",
         default = "last", since = 1>,
    Expr<"scores", "It is handed scale·q·k and yields a score, both in f32. It stores nothing, and has no `load_at` "
                   "or `check_index`", optional = true, since = 1>,
    Bool<"fp8_cache", "", default = "0", since = 1>,
    Int<"head_size", "d where the program fixes it, and else 0", min = 0, max = 256>,
    Int<"value_size", "The same for dv", min = 0, max = 256>,
    Real<"scale", "Without it, 1/√d", optional = true>,
  ];
}
