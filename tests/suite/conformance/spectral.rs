//! PyG's layers that are polynomials or recurrences of one graph matrix.

use burn::prelude::*;
use burn_gnn::prelude::*;

use super::{
    Case,
    layers::{activation, widths},
};

pub fn appnp(case: &Case) {
    let config = AppnpConfig::new(case.size("K").unwrap(), case.number("alpha").unwrap())
        .with_normalize(case.flag("normalize", true))
        .with_self_loops(case.flag("add_self_loops", true));
    case.verify_layer(config.init());
}

pub fn light_gcn(case: &Case) {
    case.verify_layer(LightGcnConfig::new().with_normalize(case.flag("normalize", true)).init());
}

pub fn tag(case: &Case) {
    let (d_input, _, d_output) = widths(case);
    let config = TagConfig::new(d_input, d_output)
        .with_hops(case.size("K").unwrap_or(3))
        .with_normalize(case.flag("normalize", true))
        .with_bias(case.flag("bias", true));
    case.verify_layer(config.init(&case.device));
}

pub fn cheb(case: &Case) {
    let (d_input, _, d_output) = widths(case);
    let laplacian = match case.config.get("normalization").map(|name| name.as_str()) {
        None | Some(Some("sym")) => Laplacian::Symmetric,
        Some(Some(_)) => Laplacian::RandomWalk,
        Some(None) => Laplacian::Unnormalized,
    };
    let layer = ChebConfig::new(d_input, d_output, case.size("K").unwrap())
        .with_laplacian(laplacian)
        .with_lambda_max(case.call["lambda_max"].as_f64())
        .with_bias(case.flag("bias", true))
        .init(&case.device);
    let Ok(of_graphs) = serde_json::from_value::<Vec<f32>>(case.call["lambda_max"].clone()) else {
        return case.verify_layer(layer);
    };
    let of_graphs = Tensor::from_floats(of_graphs.as_slice(), &case.device);
    case.verify(case.load(layer).forward_with_lambda_max(case.leaf("in.x"), case.edges(), of_graphs));
}

pub fn gcn2(case: &Case) {
    let mut config = Gcn2Config::new(case.size("channels").unwrap(), case.number("alpha").unwrap())
        .with_shared_weights(case.flag("shared_weights", true))
        .with_normalize(case.flag("normalize", true))
        .with_self_loops(case.flag("add_self_loops", true));
    if let Some(theta) = case.number("theta") {
        config = config.with_theta(theta, case.size("layer").unwrap());
    }
    let layer = case.load(config.init(&case.device));
    case.verify(layer.forward(case.leaf("in.x"), case.leaf("in.x_0"), case.edges()));
}

pub fn arma(case: &Case) {
    let (d_input, _, d_output) = widths(case);
    let config = ArmaConfig::new(d_input, d_output)
        .with_stacks(case.size("num_stacks").unwrap_or(1))
        .with_steps(case.size("num_layers").unwrap_or(1))
        .with_shared_weights(case.flag("shared_weights", false))
        .with_activation(activation(case))
        .with_bias(case.flag("bias", true));
    case.verify_layer(config.init(&case.device));
}
