//! PyTorch Geometric's outputs and gradients, replayed. `oracle/README.md` has the format.
//!
//! `BURN_GNN_ORACLE` names another folder of cases.

mod attention;
mod case;
mod dense;
mod forces;
mod gates;
mod layers;
mod messages;
mod models;
mod pooling;
mod quirks;
mod relations;
mod spectral;
mod structure;
mod unsupervised;

use burn_gnn_tests::devices;
use case::Case;

/// Replays every case of one layer on each device.
fn replay(layer: &str, run: fn(&Case)) {
    let files: Vec<_> = case::all().into_iter().filter_map(|(own, file)| (own == layer).then_some(file)).collect();
    assert!(!files.is_empty(), "the oracle has no case of {layer}");
    for device in devices() {
        for file in &files {
            println!("{} on {device:?}", file.display());
            run(&Case::read(file, &device));
        }
    }
}

macro_rules! layers {
    ($($module:ident::$name:ident: $layer:literal),*) => {
        $(
        #[test]
        fn $name() {
            replay($layer, $module::$name);
        }
    )*

        #[test]
        fn no_case_is_left_out() {
            for (layer, _) in case::all() {
                assert!([$($layer),*].contains(&layer.as_str()), "nothing replays {layer}");
            }
        }
    };
}

layers!(
    layers::gcn: "GCNConv",
    layers::sgc: "SGConv",
    layers::sage: "SAGEConv",
    layers::gin: "GINConv",
    messages::edge_conv: "EdgeConv",
    messages::nn_conv: "NNConv",
    layers::graph_conv: "GraphConv",
    pooling::sum_pool: "global_add_pool",
    pooling::mean_pool: "global_mean_pool",
    pooling::max_pool: "global_max_pool",
    layers::scatter: "scatter",
    layers::softmax: "softmax",
    layers::weighted_temporal: "weighted_temporal",
    attention::gat: "GATConv",
    attention::gat_v2: "GATv2Conv",
    attention::transformer: "TransformerConv",
    gates::cg_conv: "CGConv",
    gates::res_gated: "ResGatedGraphConv",
    gates::gine: "GINEConv",
    gates::trilinear: "trilinear",
    relations::rgcn: "RGCNConv",
    relations::rgat: "RGATConv",
    relations::hetero: "HeteroConv",
    relations::hgt: "HGTConv",
    spectral::appnp: "APPNP",
    spectral::cheb: "ChebConv",
    spectral::tag: "TAGConv",
    spectral::gcn2: "GCN2Conv",
    spectral::light_gcn: "LGConv",
    spectral::arma: "ARMAConv",
    gates::gated_graph: "GatedGraphConv",
    messages::pna: "PNAConv",
    messages::gen_conv: "GENConv",
    messages::film: "FiLMConv",
    messages::gmm: "GMMConv",
    messages::point_net: "PointNetConv",
    messages::cf_conv: "CFConv",
    messages::schnet_block: "InteractionBlock",
    pooling::attentional: "AttentionalAggregation",
    pooling::set2set: "Set2Set",
    pooling::top_k: "TopKPooling",
    pooling::sag: "SAGPooling",
    pooling::graph_norm: "GraphNorm",
    pooling::pair_norm: "PairNorm",
    models::gps: "GPSConv",
    models::jumping_knowledge: "JumpingKnowledge",
    models::gcn_stack: "GCN",
    models::sage_stack: "GraphSAGE",
    models::gin_stack: "GIN",
    models::gat_stack: "GAT",
    models::mlp: "MLP",
    pooling::instance_norm: "InstanceNorm",
    pooling::layer_norm: "LayerNorm",
    pooling::several: "MultiAggregation",
    dense::to_dense: "to_dense",
    dense::dense_gcn: "DenseGCNConv",
    dense::dense_sage: "DenseSAGEConv",
    dense::dense_graph_conv: "DenseGraphConv",
    dense::diff_pool: "dense_diff_pool",
    dense::min_cut_pool: "dense_mincut_pool",
    unsupervised::autoencoder: "GAE",
    unsupervised::variational_autoencoder: "VGAE",
    unsupervised::infomax: "DeepGraphInfomax",
    unsupervised::probe: "linear_probe",
    forces::force_field: "ForceField",
    structure::two_sets: "two_sets",
    structure::farthest_points: "fps",
    structure::metapath: "AddMetaPaths",
    structure::random_walk: "AddRandomWalkPE",
    structure::knn_graph: "knn_graph",
    structure::radius_graph: "radius_graph",
    structure::neighbor_list: "neighbor_list",
    structure::dropout_edge: "dropout_edge"
);
