//! What PyTorch and PyG call the fields of each kind of module. Other modules keep their names.

use Form::{Plain, Row, Special, Spelled, Transposed};
use Spelling::{Bare, Pyg, WithDropout};

use super::{keys::Keys, special};
use crate::reflect::tree::Node;

/// How a field is stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// A tensor as it is, or a module by its own rule.
    Plain,
    Transposed,
    /// With a first axis of 1.
    Row,
    /// A module with another usual spelling.
    Spelled(Spelling),
    /// By the rule's function, or not at all.
    Special,
}

/// How a network or a batch norm is spelled, where no known keys say otherwise.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    /// `torch.nn.Sequential` and `BatchNorm1d`.
    Torch,
    /// PyG's `MLP` and `BatchNorm`.
    Pyg,
    /// A `Sequential` that has a `Dropout` after each activation, even at a rate of zero.
    WithDropout,
    /// A `Linear` by itself, if the network is no more than that.
    Bare,
}

type Field = (&'static str, &'static str, Form);

/// It holds no tensor, but tells our layer from a user's that has as few fields.
const EPILOGUE: Field = ("epilogue", "", Special);

pub(super) struct Rule {
    kind: &'static str,
    /// Each field that can hold a tensor, PyTorch's name for it, and its form.
    pub fields: &'static [Field],
    pub special: Option<fn(&mut Keys, &Node, &str, Spelling)>,
}

const fn rule(kind: &'static str, fields: &'static [Field]) -> Rule {
    Rule { kind, fields, special: None }
}

impl Rule {
    const fn and(self, special: fn(&mut Keys, &Node, &str, Spelling)) -> Self {
        Self { special: Some(special), ..self }
    }

    /// Users call their own structs `Gcn` and `Mlp` too, so the fields must agree as well.
    fn fits(&self, node: &Node) -> bool {
        let is_listed = |name: &str| self.fields.iter().any(|(path, ..)| path.split('.').next() == Some(name));
        let is_there = |&(path, _, form): &Field| {
            node.at(path)
                .is_some_and(|field| !matches!(form, Transposed | Row) || field.children.is_empty())
        };
        self.kind == node.kind
            && self.fields.iter().all(is_there)
            && node.children.iter().all(|(name, child)| is_listed(name) || !child.is_filled())
    }
}

pub(super) fn matching(node: &Node) -> Option<&'static Rule> {
    RULES.iter().find(|rule| rule.fits(node))
}

#[rustfmt::skip]
static RULES: &[Rule] = &[
    // Burn
    rule("Linear", &[("weight", "weight", Transposed), ("bias", "bias", Plain)]),
    rule("BatchNorm", &[("gamma", "", Special), ("beta", "", Special), ("running_mean", "", Special),
        ("running_var", "", Special)]).and(special::batch_norm),
    rule("LayerNorm", &[("gamma", "weight", Plain), ("beta", "bias", Plain)]),
    rule("GroupNorm", &[("gamma", "weight", Plain), ("beta", "bias", Plain)]),
    rule("InstanceNorm", &[("gamma", "weight", Plain), ("beta", "bias", Plain)]),
    rule("RmsNorm", &[("gamma", "weight", Plain)]),
    rule("PRelu", &[("alpha", "weight", Plain)]),
    rule("Gru", &[("reset_gate", "", Special), ("update_gate", "", Special),
        ("new_gate", "", Special)]).and(special::recurrent),
    rule("Lstm", &[("input_gate", "", Special), ("forget_gate", "", Special), ("cell_gate", "", Special),
        ("output_gate", "", Special)]).and(special::recurrent),
    rule("BiGru", &[("forward", "", Special), ("reverse", "", Special)]).and(special::bidirectional),
    rule("BiLstm", &[("forward", "", Special), ("reverse", "", Special)]).and(special::bidirectional),
    rule("MultiHeadAttention", &[("query", "", Special), ("key", "", Special), ("value", "", Special),
        ("output", "out_proj", Plain)]).and(special::multi_head),
    // Convolutions
    rule("Gcn", &[("linear.weight", "lin.weight", Transposed), ("linear.bias", "bias", Plain), EPILOGUE]),
    rule("Sgc", &[("linear", "lin", Plain), EPILOGUE]),
    rule("Sage", &[("projection", "lin", Plain), ("neighbors", "lin_l", Plain), ("root", "lin_r", Plain)]),
    rule("GraphConv", &[("neighbors", "lin_rel", Plain), ("root", "lin_root", Plain)]),
    rule("Gin", &[("network", "nn", Plain), ("eps", "eps", Plain), EPILOGUE]),
    rule("Gine", &[("network", "nn", Plain), ("edges", "lin", Plain), ("eps", "eps", Plain)]),
    rule("Cheb", &[("terms", "lins", Plain), ("bias", "bias", Plain)]),
    rule("Tag", &[("terms", "lins", Plain), ("bias", "bias", Plain)]),
    rule("Gcn2", &[("weight", "weight1", Plain), ("first_weight", "weight2", Plain)]),
    rule("Arma", &[("first_weight", "init_weight", Plain), ("weight", "weight", Plain),
        ("skip_weight", "root_weight", Plain), ("bias", "bias", Plain)]).and(special::arma),
    rule("GatedGraph", &[("weight", "weight", Plain), ("gru.input.weight", "rnn.weight_ih", Transposed),
        ("gru.input.bias", "rnn.bias_ih", Plain), ("gru.hidden.weight", "rnn.weight_hh", Transposed),
        ("gru.hidden.bias", "rnn.bias_hh", Plain)]),
    rule("CgConv", &[("gate", "lin_f", Plain), ("value", "lin_s", Plain), ("norm", "bn", Plain)]),
    rule("ResGated", &[("target_gate", "lin_key", Plain), ("source_gate", "lin_query", Plain),
        ("value", "lin_value", Plain), ("root", "lin_skip", Plain), ("bias", "bias", Plain)]),
    rule("EdgeConv", &[("network", "nn", Plain)]),
    rule("NnConv", &[("network", "nn", Plain), ("root", "lin", Plain), ("bias", "bias", Plain)]),
    rule("PointNet", &[("local", "local_nn", Plain), ("global", "global_nn", Plain)]),
    rule("Pna", &[("edges", "edge_encoder", Plain), ("messages", "pre_nns", Plain), ("updates", "post_nns", Plain),
        ("output", "lin", Plain), ("mean_degree", "aggr_module.avg_deg_lin", Plain),
        ("mean_log_degree", "aggr_module.avg_deg_log", Plain)]),
    rule("GenConv", &[("sources", "lin_src", Plain), ("targets", "lin_dst", Plain), ("edges", "lin_edge", Plain),
        ("network", "mlp", Spelled(WithDropout)), ("temperature", "aggr_module.t", Plain),
        ("power", "aggr_module.p", Plain), ("message_scale", "msg_norm.scale", Plain)]),
    rule("Film", &[("neighbors", "lins", Plain), ("modulations", "films", Spelled(Bare)), ("root", "lin_skip", Plain),
        ("root_modulation", "film_skip", Spelled(Bare))]),
    rule("Gmm", &[("weight", "g", Plain), ("means", "", Special), ("deviations", "", Special), ("root", "root", Plain),
        ("bias", "bias", Plain)]).and(special::gmm),
    rule("CfConv", &[("input", "lin1", Plain), ("filter.0", "nn.0", Plain), ("filter.1", "nn.2", Plain),
        ("output", "lin2", Plain)]),
    rule("SchNetBlock", &[("convolution", "conv", Plain), ("output", "lin", Plain)]).and(special::schnet_block),
    // Attention
    rule("Gat", &[("sources", "", Special), ("targets", "", Special), ("edges", "lin_edge", Plain),
        ("source_vector", "att_src", Row), ("target_vector", "att_dst", Row), ("edge_vector", "att_edge", Row),
        ("residual", "res", Plain), ("bias", "bias", Plain)]).and(special::gat),
    rule("GatV2", &[("sources", "lin_l", Plain), ("targets", "lin_r", Plain), ("edges", "lin_edge", Plain),
        ("vector", "att", Row), ("residual", "res", Plain), ("bias", "bias", Plain)]).and(special::gat_v2),
    rule("GraphTransformer", &[("query", "lin_query", Plain), ("key", "lin_key", Plain), ("value", "lin_value", Plain),
        ("edges", "lin_edge", Plain), ("root", "lin_skip", Plain),
        ("gate", "lin_beta", Plain)]).and(special::transformer),
    rule("Gps", &[("local", "conv", Plain), ("attention_input.weight", "attn.in_proj_weight", Transposed),
        ("attention_input.bias", "attn.in_proj_bias", Plain), ("attention_output", "attn.out_proj", Plain),
        ("network", "mlp", Spelled(WithDropout)), ("local_norm", "norm1", Spelled(Pyg)),
        ("attention_norm", "norm2", Spelled(Pyg)), ("output_norm", "norm3", Spelled(Pyg))]),
    // Relations
    rule("Rgcn", &[("weights", "", Special), ("root", "", Special), ("bias", "bias", Plain)]).and(special::rgcn),
    rule("Rgat", &[("weights", "", Special), ("query", "q", Plain), ("key", "k", Plain), ("edges", "lin_edge", Plain),
        ("edge_score", "e", Plain), ("sum_weight", "w", Plain), ("degree_network", "", Special),
        ("bias", "bias", Plain)]).and(special::rgat),
    rule("Hetero", &[("layers", "", Special), ("triples", "", Special)]).and(special::hetero),
    rule("Hgt", &[("node_types", "", Special), ("relations", "", Special),
        ("pyg_order", "", Special)]).and(special::hgt),
    // Pooling and models
    rule("AttentionalPool", &[("gate", "", Special), ("network", "", Special)]).and(special::attentional_pool),
    rule("Set2Set", &[("lstm", "", Special)]).and(special::set2set),
    rule("TopKPool", &[("weight", "select.weight", Transposed)]),
    rule("SagPool", &[("scorer", "gnn", Plain), ("top_k", "", Plain)]),
    rule("JumpingKnowledge", &[("lstm", "", Special), ("attention", "att", Plain)]).and(special::jumping_knowledge),
    rule("Mlp", &[("linears", "", Special), ("norms", "", Special), ("steps_between", "", Special)]).and(special::mlp),
    rule("Stack", &[("layers", "", Special), ("norms", "norms", Spelled(Pyg)), ("jump", "jk", Plain),
        ("output", "lin", Plain)]).and(special::stack),
    rule("CodeEncoder", &[("weight", "", Special), ("vocabularies", "", Special)]).and(special::code_encoder),
    rule("Offload", &[("layer", "", Plain)]),
    rule("EmbeddingTable", &[("rows.weight", "weight", Plain), ("anchor", "", Special)]),
];
