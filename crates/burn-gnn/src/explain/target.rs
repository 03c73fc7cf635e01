//! The target of an explanation, and the loss that preserves its prediction.

use crate::ops::transcendental;
use burn::tensor::{
    Tensor,
    activation::{log_sigmoid, log_softmax},
};
use burn_gnn_kernels::working_dtype;

/// Selects the row of a model's output to explain, and whether a class or the row's values are explained.
///
/// By default, the row holds logits and the predicted class is explained. A row with a single value is a binary logit,
/// which predicts class 1 if it is positive and class 0 otherwise.
///
/// ```
/// use burn_gnn::explain::Target;
///
/// let predicted = Target::node(7);
/// let chosen = Target::graph(0).with_class(2);
/// let rating = Target::typed_node("user", 7).regression();
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub(super) row: usize,
    pub(super) subject: Subject,
    goal: Goal,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Subject {
    Graph,
    Node,
    TypedNode(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Goal {
    Predicted,
    Class(usize),
    Values,
}

impl Target {
    /// Targets a node, in an output that has one row per node.
    pub fn node(node: usize) -> Self {
        Self::new(node, Subject::Node)
    }

    /// Targets a node of a heterogeneous graph, in an output that has one row per node of that type.
    pub fn typed_node(node_type: impl Into<String>, node: usize) -> Self {
        Self::new(node, Subject::TypedNode(node_type.into()))
    }

    /// Targets one graph of a batch, in an output that has one row per graph.
    ///
    /// Use it also for any other row that is not a node, such as a link's score.
    pub fn graph(graph: usize) -> Self {
        Self::new(graph, Subject::Graph)
    }

    /// Explains this class, whether or not it is the predicted one.
    #[must_use]
    pub fn with_class(self, class: usize) -> Self {
        Self { goal: Goal::Class(class), ..self }
    }

    /// Explains the row's values instead of a class. The loss is then the mean squared error from the unmasked values.
    #[must_use]
    pub fn regression(self) -> Self {
        Self { goal: Goal::Values, ..self }
    }

    fn new(row: usize, subject: Subject) -> Self {
        Self { row, subject, goal: Goal::Predicted }
    }

    /// The row, `[1, width]`, in at least `f32`.
    #[track_caller]
    pub(super) fn row_of(&self, output: Tensor<2>) -> Tensor<2> {
        let (row, dims @ [rows, width]) = (self.row, output.dims());
        assert!(row < rows && width > 0, "GnnExplainer: cannot explain row {row} of an output of shape {dims:?}");
        let dtype = working_dtype(output.dtype());
        output.narrow(0, row, 1).cast(dtype)
    }

    /// The class or the values that the masks must preserve, given the unmasked output.
    #[track_caller]
    pub(super) fn objective(&self, output: Tensor<2>) -> Objective {
        let row = self.row_of(output).without_autodiff();
        let values: Vec<f64> = row.clone().into_data().iter().collect();
        // Minus infinity is how a model rules a class out.
        let is_usable =
            |&value: &f64| value.is_finite() || (value < 0.0 && values.len() > 1 && self.goal != Goal::Values);
        assert!(values.iter().all(is_usable), "GnnExplainer: row {} of the output is not finite", self.row);
        match self.goal {
            Goal::Values => Objective::Values(Box::new(row)),
            Goal::Class(class) => {
                let classes = values.len().max(2);
                assert!(
                    class < classes,
                    "GnnExplainer: cannot explain class {class} of an output with {classes} classes"
                );
                Objective::Class(class)
            }
            Goal::Predicted if values.len() == 1 => Objective::Class(usize::from(values[0] > 0.0)),
            Goal::Predicted => Objective::Class(
                (1..values.len()).fold(0, |best, class| if values[class] > values[best] { class } else { best }),
            ),
        }
    }
}

pub(super) enum Objective {
    Class(usize),
    Values(Box<Tensor<2>>),
}

impl Objective {
    pub fn class(&self) -> Option<usize> {
        match self {
            Self::Class(class) => Some(*class),
            Self::Values(_) => None,
        }
    }

    pub fn loss(&self, row: Tensor<2>) -> Tensor<1> {
        match (self, row.dims()[1]) {
            (Self::Values(values), _) => (row - Tensor::clone(values)).square().mean(),
            (Self::Class(0), 1) => -transcendental(-row, log_sigmoid).sum(),
            (Self::Class(_), 1) => -transcendental(row, log_sigmoid).sum(),
            (Self::Class(class), _) => -transcendental(row, |row| log_softmax(row, 1)).narrow(1, *class, 1).sum(),
        }
    }
}
