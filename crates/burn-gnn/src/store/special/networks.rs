//! Dense networks, which PyTorch users spell in several ways.

use burn::tensor::DType;

use super::field;
use crate::{
    reflect::tree::Node,
    store::{
        keys::{Keys, join},
        rules::{Form, Spelling, matching},
    },
};

pub fn batch_norm(keys: &mut Keys, node: &Node, key: &str, spelling: Spelling) {
    let is_wrapped =
        keys.knows(key, "module.running_mean") || spelling == Spelling::Pyg && !keys.knows(key, "running_mean");
    let key = join(key, if is_wrapped { "module" } else { "" });
    for (own, name) in
        [("gamma", "weight"), ("beta", "bias"), ("running_mean", "running_mean"), ("running_var", "running_var")]
    {
        keys.add(&[field(node, own)], &join(&key, name), Form::Plain);
    }
    keys.unused(&join(&key, "num_batches_tracked"), &[], DType::I64);
}

pub fn mlp(keys: &mut Keys, node: &Node, key: &str, usual: Spelling) {
    let (linears, norms) = (node.list("linears"), node.list("norms"));
    let mut numbers: Vec<usize> = keys.known_under(key).filter_map(|name| name.parse().ok()).collect();
    numbers.sort_unstable();
    numbers.dedup();
    let spelling = match usual {
        _ if keys.knows(key, "lins.0.weight") => Spelling::Pyg,
        _ if keys.knows(key, "weight") => Spelling::Bare,
        Spelling::Pyg | Spelling::Bare if !numbers.is_empty() => Spelling::Torch,
        _ => usual,
    };
    if spelling == Spelling::Pyg {
        keys.module(field(node, "linears"), &join(key, "lins"), spelling);
        return keys.module(field(node, "norms"), &join(key, "norms"), spelling);
    }
    if let (Spelling::Bare, [only], []) = (spelling, &linears[..], &norms[..]) {
        return keys.module(only, key, spelling);
    }
    let (group, between) = (1 + usize::from(!norms.is_empty()), node.number("steps_between", 0).unwrap_or(1));
    // Other numbers stand for another order of operations, which must not load as this one.
    let is_in_order = |(place, &[number, next]): (usize, &[usize; 2])| match (place + 1) % group {
        0 => next > number + between.min(1),
        _ => next == number + 1,
    };
    let count = linears.len() + norms.len();
    if numbers.len() != count || !numbers.array_windows().enumerate().all(is_in_order) {
        let stride = group + if spelling == Spelling::WithDropout { 2 } else { between };
        numbers = (0..count).map(|place| place / group * stride + place % group).collect();
    }
    let modules = linears
        .iter()
        .enumerate()
        .flat_map(|(depth, linear)| [Some(linear), norms.get(depth)])
        .flatten();
    for (module, number) in modules.zip(numbers) {
        keys.module(module, &join(key, &number.to_string()), Spelling::Torch);
    }
}

pub fn multi_head(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (part, form) in [("weight", Form::Transposed), ("bias", Form::Plain)] {
        let parts: Vec<_> = ["query", "key", "value"].iter().filter_map(|map| node.filled(&join(map, part))).collect();
        match parts.len() {
            0 => {}
            3 => keys.add(&parts, &join(key, &format!("in_proj_{part}")), form),
            _ => keys.fail(key, "PyTorch has biases for all of the query, the key and the value, or for none"),
        }
    }
}

/// PyG's `GIN` builds its networks as `MLP`s.
pub fn stack(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (depth, layer) in node.list("layers").into_iter().enumerate() {
        let key = join(key, &format!("convs.{depth}"));
        match (layer.kind.as_str(), layer.at("network").zip(layer.at("eps"))) {
            ("Gin", Some((network, eps))) if matching(layer).is_some() => {
                keys.module(network, &join(&key, "nn"), Spelling::Pyg);
                keys.module(eps, &join(&key, "eps"), Spelling::Torch);
            }
            _ => keys.module(layer, &key, Spelling::Torch),
        }
    }
}

/// PyG keeps an `MLP` under another name than any other network.
pub fn attentional_pool(keys: &mut Keys, node: &Node, key: &str, _: Spelling) {
    for (own, name, of_mlp) in [("gate", "gate_nn", "gate_mlp"), ("network", "nn", "mlp")] {
        let is_mlp = keys.known_under(key).any(|known| known == of_mlp);
        keys.module(field(node, own), &join(key, if is_mlp { of_mlp } else { name }), Spelling::Torch);
    }
}
