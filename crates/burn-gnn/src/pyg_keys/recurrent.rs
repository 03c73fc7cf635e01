//! The keys of GRUs and LSTMs. Burn has an input and a hidden linear layer for each gate, whereas PyTorch concatenates
//! all gates into one input and one hidden matrix.

use super::field::Form;
use super::field::Spelling;
use super::keys::Keys;
use super::keys::join;
use crate::reflect::tree::Node;

const SIDES: [(&str, &str); 2] = [("input", "ih"), ("hidden", "hh")];
const PARTS: [(&str, Form); 2] = [("weight", Form::Transposed), ("bias", Form::Plain)];

/// Adds the keys of Burn's `Gru` or `Lstm`: those of a single-layer `GRU` or `LSTM`, or of a `GRUCell` or `LSTMCell` if
/// the known keys are a cell's.
pub(crate) fn recurrent(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let suffix = if keys.knows(key, "weight_ih") { "" } else { "_l0" };
    gates(keys, node, key, suffix);
}

pub(crate) fn bidirectional(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    gates(keys, node.field("forward"), key, "_l0");
    gates(keys, node.field("reverse"), key, "_l0_reverse");
}

fn gates(keys: &mut Keys, node: &Node, key: &str, suffix: &str) {
    let order: &[&str] = match node.kind.as_str() {
        "Gru" => &["reset", "update", "new"],
        _ => &["input", "forget", "cell", "output"],
    };
    if order.iter().any(|gate| node.filled(&format!("{gate}_gate")).is_none()) {
        return keys.fail(key, "PyTorch has no recurrent layer that lacks a gate");
    }
    for ((side, short), (part, form)) in SIDES.into_iter().flat_map(|side| PARTS.map(|part| (side, part))) {
        let of_gate = |gate| node.filled(&format!("{gate}_gate.{side}_transform.{part}"));
        if let Some(parts) = order.iter().map(of_gate).collect::<Option<Vec<_>>>() {
            keys.add(&parts, &join(key, &format!("{part}_{short}{suffix}")), form);
        }
    }
}

/// Adds the keys of this crate's `CellWeights`, whose gates are already concatenated.
pub(crate) fn lstm_cell(keys: &mut Keys, node: &Node, key: &str, suffix: &str) {
    for ((side, short), (part, form)) in SIDES.into_iter().flat_map(|side| PARTS.map(|part| (side, part))) {
        keys.add(&[node.field(&join(side, part))], &join(key, &format!("lstm.{part}_{short}{suffix}")), form);
    }
}
