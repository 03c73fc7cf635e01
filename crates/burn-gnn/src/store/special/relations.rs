//! Relational and heterogeneous layers.

use super::field;
use crate::{
    reflect::tree::Node,
    store::{
        keys::{Keys, join},
        rules::{Form, Spelling},
    },
};

/// With bases, each layer has its own names for them and for their coefficients.
fn matrices(keys: &mut Keys, weights: &Node, key: &str, [bases, coefficients]: [&str; 2]) {
    let mix = weights.filled("coefficients");
    mix.into_iter().for_each(|mix| keys.add(&[mix], &join(key, coefficients), Form::Plain));
    keys.add(&[field(weights, "matrices")], &join(key, if mix.is_some() { bases } else { "weight" }), Form::Plain);
    if let (Some(blocks), &[relations, inputs, outputs]) = (weights.number("block_count", 0), &keys.last().dims[..]) {
        keys.last().dims = vec![relations, blocks, inputs / blocks, outputs];
    }
}

pub fn rgcn(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    matrices(keys, field(node, "weights"), key, ["weight", "comp"]);
    if let Some(root) = node.filled("root.weight") {
        keys.add(&[root], &join(key, "root"), Form::Plain);
    }
}

/// PyG stores the parameters of every `mod`, whichever is in use.
pub fn rgat(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    matrices(keys, field(node, "weights"), key, ["basis", "att"]);
    let query = field(node, "query");
    let (width, dtype) = (keys.dims(query)[0] / node.number("heads.sizes", 0).unwrap_or(1), keys.dtype(query));
    if node.filled("sum_weight").is_none() {
        keys.unused(&join(key, "w"), &[width], dtype);
    }
    for (depth, rows) in [1, width].into_iter().enumerate() {
        let [weight, bias] = ["l", "b"].map(|name| join(key, &format!("{name}{}", depth + 1)));
        if let Some(map) = node.list("degree_network.linears").get(depth) {
            keys.add(&[field(map, "weight")], &weight, Form::Plain);
            keys.add(&[field(map, "bias")], &bias, Form::Row);
        } else {
            keys.unused(&weight, &[rows, width], dtype);
            keys.unused(&bias, &[1, width], dtype);
        }
    }
}

/// `HeteroConv` has had two spellings, and `to_hetero` makes a third.
pub fn hetero(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    let convs = join(key, "convs");
    for ((name, layer), triple) in field(node, "layers").children.iter().zip(&field(node, "triples").hints) {
        // `to_hetero` makes a Python name of each relation.
        let names = [name.clone(), name.replace([' ', '-', ':'], "_")];
        let older = [convs.as_str(), key].into_iter().find_map(|parent| {
            let name = names.iter().find(|&name| keys.known_under(parent).any(|known| known == name))?;
            Some(join(parent, name))
        });
        let usual = || join(&convs, &format!("<{}>", triple.replace('.', "#")));
        keys.module(layer, &older.unwrap_or_else(usual), Spelling::Torch);
    }
}

pub fn hgt(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (name, node_type) in &field(node, "node_types").children {
        for (own, parent) in [("input", "kqv_lin.lins"), ("output", "out_lin.lins"), ("skip", "skip")] {
            keys.module(field(node_type, own), &join(key, &join(parent, name)), Spelling::Torch);
        }
    }
    let (mut relations, order): (Vec<_>, _) =
        (field(node, "relations").children.iter().collect(), &field(node, "pyg_order").hints);
    if order.is_empty() && relations.len() > 1 {
        return keys.fail(key, "PyG stacks the relations in the order of its `metadata` and does not record it; give that order to `HgtConfig::with_pyg_order`");
    }
    relations.sort_by_key(|(name, _)| order.iter().position(|listed| listed == name));
    for (name, relation) in &relations {
        keys.add(&[field(relation, "prior")], &join(key, &join("p_rel", name)), Form::Row);
    }
    for (own, name) in [("key", "k_rel.weight"), ("value", "v_rel.weight")] {
        let parts: Vec<_> = relations.iter().map(|(_, relation)| field(relation, own)).collect();
        keys.add(&parts, &join(key, name), Form::Plain);
        keys.last().turns = keys.dims(parts[0])[0];
    }
}
