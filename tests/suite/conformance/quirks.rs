//! The right values for the cases in which PyG is wrong. `docs/layers.md` lists the differences.

use burn_gnn_check::reference::{self, Matrix, Reduction, differentiate};

use super::Case;

fn matrix(case: &Case, name: &str) -> Matrix<f64> {
    let dims = case.dims(name);
    Matrix::new(if let [rows, width] = dims[..] { [rows, width] } else { [1, dims[0]] }, case.numbers(name))
}

fn correct_by_reference(case: &Case, inputs: &[&str], formula: impl FnOnce(&[Matrix]) -> Matrix) {
    let values: Vec<_> = inputs.iter().map(|name| matrix(case, name)).collect();
    let (output, gradients) = differentiate(&values, formula, |_| matrix(case, "cotangent"));
    case.correct("out", output.values().to_vec());
    for (name, gradient) in inputs.iter().zip(gradients) {
        case.correct(&format!("grad.{name}"), gradient.values().to_vec());
    }
}

/// Added self-loops weigh 2 whether or not the edges have weights.
pub fn improved(case: &Case) {
    correct_by_reference(case, &["in.x", "param.lin.weight", "param.bias"], |v| {
        let [d_output, d_input] = v[1].dims();
        let weight = Matrix::from_fn([d_input, d_output], |row, column| v[1][(column, row)]);
        reference::aggregate_normalized(&v[0], &case.pairs(), None, Some(2.0))
            .matmul(&weight)
            .plus(&v[2])
    });
}

/// A self-loop that a later one replaces has no effect, and so no gradient. All else is as in PyG.
pub fn overwritten_loops(case: &Case) {
    let (pairs, mut gradient) = (case.pairs(), case.numbers("grad.in.edge_weight"));
    for (edge, pair) in pairs.iter().enumerate() {
        if pair.0 == pair.1 && pairs[edge + 1..].contains(pair) {
            gradient[edge] = 0.0;
        }
    }
    case.correct("grad.in.edge_weight", gradient);
}

/// Values that tie at zero share the whole gradient.
pub fn ties_at_zero(case: &Case) {
    let groups = case.size("dim_size").unwrap();
    correct_by_reference(case, &["in.src"], |v| {
        reference::scatter(&v[0], &case.ids("in.index"), groups, Reduction::Max)
    });
}
