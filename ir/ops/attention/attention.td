include "ir/dialect/op.td"

def KC_Heads : 4DTensorOf<[F32, F16, BF16]>;

def KC_AttentionExtras : KC_OtherAttr<"strings", "a list of names"> {
  list<KC_Case> cases = [
    KC_Case<"sinks", "A float for each head of q, which joins the softmax's denominator">,
    KC_Case<"lengths", "How many of each sequence's keys are real">,
    KC_Case<"query_lengths", "How many of each sequence's queries are real", 1>,
    KC_Case<"query_offsets", "Where each packed sequence's queries start, and where the last one's end", 1>,
    KC_Case<"key_offsets", "The same for keys and values", 1>,
    KC_Case<"page_table", "The pages of k and v that hold each sequence's keys, in order", 1>,
    KC_Case<"bias", "What is added to the scores, or a mask that is true where a key is seen", 1>];
}

def KC_Alignment : KC_Enum<"Alignment", [
  KC_Case<"last", "The last query's own key is the last key">,
  KC_Case<"first", "The first query's own key is the first key, as with PyTorch's `is_causal`">]>;

defvar KC_AttentionOptions = (ins
  Arg<OptionalAttr<KC_AttentionExtras>,
      "Names the operands after v, in their order">:$with,
  Arg<OptionalAttr<KC_Real>, "Multiplies each score. By default it is 1 / sqrt(size)">:$scale,
  Arg<KC_Flag, "Hides the keys after a query's own">:$causal,
  Arg<OptionalAttr<KC_IntIn<1, 2147483647>>,
      "How many keys a query sees, counting back from its own. It hides no later key">:$window,
  KC_ScalingOption:$scaling,
  Arg<KC_Default<KC_Alignment, "last">, "Which key is a query's own, for `causal` and `window`", [KC_Since<1>]>:$align);

def KC_AttentionOp : KC_Op<"attention", [KC_HandledBy<"kc-scaling">, KC_Scale, KC_Widen, KC_ApplyDefaults, KC_Describe,
                                         KC_KeepsHistory]> {
  let summary = "softmax(scale * q * k^T) * v, for each sequence and head";
  let description = [{
    q, k and v are [batch, heads, tokens, size], in one of `f32`, `f16` and `bf16`. k and v may have fewer heads, each
    serving consecutive heads of q. Head sizes go to 256, and v's may differ. The result has q's shape with v's head
    size, in q's type or `f32`. A query with nothing to attend to gives zeros.

    `sinks` is a float for each head of q, which joins the softmax's denominator unscaled. `lengths` and
    `query_lengths` hold an `i32` or `i64` for each sequence: how many of its keys, and of its queries, are real. The
    rest are padding, which reaches no result. A padded query gives zeros, and a length outside 0 to its axis's size
    fails the call.

    `bias` is broadcast to [batch, heads, queries, keys] by NumPy's rule. A float is added to the scores, after `scale`
    and `softcap`. Minus infinity hides a key, and so does false in an `i1`. Blocks of hidden keys are skipped.

    With `query_offsets`, an integer for each sequence and one more, q has a batch of 1 and holds the sequences' queries
    end to end. `key_offsets` does the same for k and v. With `page_table`, which is [sequences, pages], k and v are
    instead [pages, heads, page size, size]. Neither form takes a recipe: to name one is an error, and a default is not
    applied. [The guide](../guide/attention.md) has the details.

    By default the last real query's own key is the last real key. But with `lengths`, where a sequence has more queries than
    keys, each query's own key is the one at its place, and under `causal` the queries past the length are padding too.

    Where k and v are made of FP8 data and scales, as from a cache, a few queries read those in place.

        %out = kc.attention %q, %k, %v {causal = true}
            : (tensor<?x8x?x64xbf16>, tensor<?x2x?x64xbf16>, tensor<?x2x?x64xbf16>) -> tensor<?x8x?x64xbf16>
  }];
  let arguments = !con((ins Arg<KC_Heads, "The queries">:$q, Arg<KC_Heads, "The keys">:$k,
                            Arg<KC_Heads, "The values">:$v,
                            Arg<Variadic<AnyRankedTensor>, "The operands that `with` names">:$more),
                       KC_AttentionOptions,
                       (ins Arg<OptionalAttr<KC_RealThat<"a positive number", "real_of(value) > 0">>,
                                "Turns each score s into softcap * tanh(s / softcap)", [KC_Since<1>]>:$softcap));
  let results = (outs KC_Heads:$result);
  let hasVerifier = 1;
}

def KCL_FusedAttentionOp : KCL_Op<"fused_attention", [KC_Sizes, KC_Scale, KC_Lower, KC_ReadsScaledOperands]> {
  let writtenAs = "kc.attention";
  let summary = "A kc.attention on the operands that plugins take";
  let description = [{
    After v come the scales of q, k and v if it has a recipe, or those of k and v if only they are FP8; then the
    tensors that `scores` loads, which are broadcast as a bias is; and then the operands that `with` names. Until
    kc-scaling has run, it has no scales.
  }];
  let arguments = !con((ins AnyRankedTensor:$q, AnyRankedTensor:$k, AnyRankedTensor:$v,
                            Variadic<AnyRankedTensor>:$more),
                       KC_AttentionOptions, (ins OptionalAttr<StrAttr>:$scores));
  let results = (outs KC_Heads:$result);
}
