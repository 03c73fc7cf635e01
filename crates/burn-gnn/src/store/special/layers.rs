//! Layers of which PyG stores a parameter twice, in another shape, or without using it.

use super::field;
use crate::{
    reflect::tree::Node,
    store::{
        keys::{Keys, join},
        rules::{Form, Spelling},
    },
};

fn plain(keys: &mut Keys, node: &Node, key: &str) {
    keys.module(node, key, Spelling::Torch);
}

/// Before version 2.5, PyG stored a shared map under both names.
pub fn gat(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let (sources, targets) = (field(node, "sources"), node.filled("targets"));
    if targets.is_none() && !keys.knows(key, "lin_src.weight") {
        return plain(keys, sources, &join(key, "lin"));
    }
    plain(keys, sources, &join(key, "lin_src"));
    match targets {
        Some(targets) => plain(keys, targets, &join(key, "lin_dst")),
        None => keys.repeat(sources, &join(key, "lin_dst"), plain),
    }
}

pub fn gat_v2(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    if node.filled("targets").is_none() {
        keys.repeat(field(node, "sources"), &join(key, "lin_r"), plain);
    }
}

pub fn transformer(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let query = field(node, "query.weight");
    let (None, Some(width)) = (node.filled("root"), node.number("heads.sizes", 1)) else {
        return;
    };
    keys.unused(&join(key, "lin_skip.weight"), &[width, keys.dims(query)[0]], keys.dtype(query));
    if node.filled("query.bias").is_some() {
        keys.unused(&join(key, "lin_skip.bias"), &[width], keys.dtype(query));
    }
}

pub fn arma(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let first = field(node, "first_weight");
    if let (None, &[stacks, _, width]) = (node.filled("weight"), keys.dims(first)) {
        keys.unused(&join(key, "weight"), &[1, stacks, width, width], keys.dtype(first));
    }
}

pub fn gmm(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (own, name) in [("means", "mu"), ("deviations", "sigma")] {
        keys.add(&[field(node, own)], &join(key, name), Form::Plain);
        if let [1, 1, kernels, width] = keys.last().dims[..] {
            keys.last().dims = vec![kernels, width];
        }
    }
}

pub fn schnet_block(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (map, name) in node.list("convolution.filter").into_iter().zip(["mlp.0", "mlp.2"]) {
        keys.repeat(map, &join(key, name), plain);
    }
}

/// OGB's `AtomEncoder` and `BondEncoder` have an embedding for each vocabulary.
pub fn code_encoder(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let weight = field(node, "weight");
    let is_known = |list: &&str| keys.known_under(key).any(|known| known == *list);
    let Some(list) = ["atom_embedding_list", "bond_embedding_list"].into_iter().find(is_known) else {
        return keys.add(&[weight], &join(key, "weight"), Form::Plain);
    };
    let mut first = 0;
    for (column, size) in (0..).map_while(|column| node.number("vocabularies", column)).enumerate() {
        keys.add(&[weight], &join(key, &format!("{list}.{column}.weight")), Form::Plain);
        let entry = keys.last();
        (entry.first_row, entry.dims[0]) = (Some(first), size);
        first += size;
    }
}
