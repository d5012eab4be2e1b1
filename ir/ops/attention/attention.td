include "ir/dialect/op.td"

def KC_Heads : 4DTensorOf<[F32, F16, BF16]>;

def KC_AttentionExtras : KC_OtherAttr<"strings", "a list of names"> {
  list<KC_Case> cases = [
    KC_Case<"sinks", "A float for each head of q, which joins the softmax's denominator">,
    KC_Case<"lengths", "How many of each sequence's keys are real">,
    KC_Case<"query_lengths", "How many of each sequence's queries are real", 1>];
}

defvar KC_AttentionOptions = (ins
  Arg<OptionalAttr<KC_AttentionExtras>,
      [{Names the operands after v, in their order: any of "sinks", "lengths" and "query_lengths"}]>:$with,
  Arg<OptionalAttr<KC_Real>, "Multiplies each score. By default it is 1 / sqrt(size)">:$scale,
  Arg<KC_Flag, "Hides the keys after a query's own">:$causal,
  Arg<OptionalAttr<KC_IntIn<1, 2147483647>>,
      "How many keys a query sees, counting back from its own. It hides no later key">:$window,
  KC_ScalingOption:$scaling);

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

    The last real query's own key is the last real key. But with `lengths`, where a sequence has more queries than
    keys, each query's own key is the one at its place, and under `causal` the queries past the length are padding too.

    Where k and v are made of FP8 data and scales, as from a cache, a few queries read those in place.

        %out = kc.attention %q, %k, %v {causal = true}
            : (tensor<?x8x?x64xbf16>, tensor<?x2x?x64xbf16>, tensor<?x2x?x64xbf16>) -> tensor<?x8x?x64xbf16>
  }];
  let arguments = !con((ins Arg<KC_Heads, "The queries">:$q, Arg<KC_Heads, "The keys">:$k,
                            Arg<KC_Heads, "The values">:$v,
                            Arg<Variadic<AnyRankedTensor>, "The operands that `with` names">:$more),
                       KC_AttentionOptions);
  let results = (outs KC_Heads:$result);
  let hasVerifier = 1;
}

def KCL_FusedAttentionOp : KCL_Op<"fused_attention", [KC_Sizes, KC_Lower, KC_ReadsScaledOperands]> {
  let writtenAs = "kc.attention";
  let summary = "A kc.attention on the operands that plugins take";
  let description = [{
    After v come the scales of q, k and v if it has a recipe, or those of k and v if only they are FP8, and then the
    operands that `with` names.
  }];
  let arguments = !con((ins AnyRankedTensor:$q, AnyRankedTensor:$k, AnyRankedTensor:$v,
                            Variadic<AnyRankedTensor>:$more),
                       KC_AttentionOptions);
  let results = (outs KC_Heads:$result);
}
