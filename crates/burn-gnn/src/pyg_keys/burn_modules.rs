//! PyTorch's names for the fields of Burn's own modules.

use burn::tensor::DType;

use super::field::Form;
use super::field::Spelling;
use super::field::renamed;
use super::field::same;
use super::field::special;
use super::field::transposed;
use super::keys::Keys;
use super::keys::Naming;
use super::keys::Namings;
use super::keys::join;
use super::recurrent::bidirectional;
use super::recurrent::recurrent;
use crate::reflect::tree::Node;

pub(crate) static BURN_MODULES: Namings = &[
    ("Linear", Naming::of(&[transposed("weight", "weight"), same("bias")])),
    (
        "BatchNorm",
        Naming::of(&[special("gamma"), special("beta"), special("running_mean"), special("running_var")])
            .and(batch_norm),
    ),
    ("LayerNorm", Naming::of(&[special("gamma"), special("beta")]).and(scale_and_shift)),
    ("GroupNorm", Naming::of(&[renamed("gamma", "weight"), renamed("beta", "bias")])),
    ("InstanceNorm", Naming::of(&[renamed("gamma", "weight"), renamed("beta", "bias")])),
    ("RmsNorm", Naming::of(&[renamed("gamma", "weight")])),
    ("PRelu", Naming::of(&[renamed("alpha", "weight")])),
    ("Gru", Naming::of(&[special("reset_gate"), special("update_gate"), special("new_gate")]).and(recurrent)),
    (
        "Lstm",
        Naming::of(&[special("input_gate"), special("forget_gate"), special("cell_gate"), special("output_gate")])
            .and(recurrent),
    ),
    ("BiGru", Naming::of(&[special("forward"), special("reverse")]).and(bidirectional)),
    ("BiLstm", Naming::of(&[special("forward"), special("reverse")]).and(bidirectional)),
    (
        "MultiHeadAttention",
        Naming::of(&[special("query"), special("key"), special("value"), renamed("output", "out_proj")])
            .and(multi_head),
    ),
];

fn batch_norm(keys: &mut Keys, node: &Node, key: &str, spelling: Spelling) {
    let is_wrapped =
        keys.knows(key, "module.running_mean") || spelling == Spelling::Pyg && !keys.knows(key, "running_mean");
    let key = join(key, if is_wrapped { "module" } else { "" });
    scale_and_shift(keys, node, &key, spelling);
    for name in ["running_mean", "running_var"] {
        keys.add(&[node.field(name)], &join(&key, name), Form::Plain);
    }
    keys.unused(&join(&key, "num_batches_tracked"), &[], DType::I64);
}

/// PyTorch stores neither for a norm with `affine=False`, which is one of the plain variants of `AnyNorm`.
fn scale_and_shift(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (own, name) in [("gamma", "weight"), ("beta", "bias")] {
        if let Some(tensor) = node
            .filled(own)
            .filter(|_| !["PlainBatch", "PlainLayer"].contains(&node.variant.as_str()))
        {
            keys.add(&[tensor], &join(key, name), Form::Plain);
        }
    }
}

fn multi_head(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (part, form) in [("weight", Form::Transposed), ("bias", Form::Plain)] {
        let parts: Vec<_> = ["query", "key", "value"].iter().filter_map(|map| node.filled(&join(map, part))).collect();
        match parts.len() {
            0 => {}
            3 => keys.add(&parts, &join(key, &format!("in_proj_{part}")), form),
            _ => keys.fail(key, "PyTorch has biases for all of the query, the key and the value, or for none"),
        }
    }
}
