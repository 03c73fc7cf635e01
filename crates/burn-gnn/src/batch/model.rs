//! The interface through which tasks and predictors run a model.

use burn::{module::ModuleDisplay, prelude::*};

use super::{Batch, PredictError};
use crate::{
    data::Pair,
    graph::{ByType, Graph, Index},
    nn::{Decoder, GraphLayer},
    ops::{concat_rows, gather},
};

/// A model that reads its inputs from a [`Batch`].
///
/// Every [`GraphLayer`] implements this trait, and is called with the batch's `inputs()` and `edges()`. Implement it
/// yourself for a model that needs categorical features, node ids, per-layer blocks, other fields or a heterogeneous
/// graph.
#[diagnostic::on_unimplemented(
    note = "write `impl GraphLayer for {Self}` if it takes features and edges, or else `impl GraphModel for {Self}`"
)]
pub trait GraphModel: Module {
    /// The type of the output: `Tensor<2>`, or [`ByType`] on a heterogeneous graph.
    type Output: Into<Outputs>;

    /// Runs the model on a mini-batch, and returns one row per node, or one row per graph for graph-level prediction.
    ///
    /// A model that runs on blocks returns one row per target node of the last block.
    fn forward_batch(&self, batch: &Batch) -> Self::Output;
}

impl<M: GraphLayer> GraphModel for M {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        self.forward(batch.inputs(), batch.edges())
    }
}

/// A model's output: one tensor, or one for each node type.
#[derive(Debug, Clone)]
pub struct Outputs(Parts);

#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant, reason = "it lives for one step")]
enum Parts {
    Single(Tensor<2>),
    ByType(ByType),
}

impl From<Tensor<2>> for Outputs {
    fn from(rows: Tensor<2>) -> Self {
        Self(Parts::Single(rows))
    }
}

impl From<ByType> for Outputs {
    fn from(by_type: ByType) -> Self {
        Self(Parts::ByType(by_type))
    }
}

impl Outputs {
    /// The output rows of a node set, if the model returned any.
    pub(crate) fn of_set(&self, batch: &Batch, set: usize) -> Option<Tensor<2>> {
        match &self.0 {
            Parts::Single(rows) => Some(rows.clone()),
            Parts::ByType(by_type) => by_type.get(batch.sample().graph().node_sets()[set].name()).cloned(),
        }
    }

    /// The output rows of a node set, checked to be one per node of the batch or one per target of its last block.
    pub(crate) fn of_nodes(&self, batch: &Batch, set: usize) -> Result<Tensor<2>, PredictError> {
        let nodes = &batch.sample().graph().node_sets()[set];
        let rows = self
            .of_set(batch, set)
            .ok_or_else(|| PredictError::Output(format!("it has no rows for the `{}` nodes", nodes.name())))?;
        let (given, in_block) = (rows.dims()[0], batch.sample().blocks().last().map(|block| block.targets[set]));
        if given != nodes.count() && Some(given) != in_block {
            let hint = if in_block.is_some() { "; with blocks, give a fan-out for each layer" } else { "" };
            return Err(PredictError::Output(format!(
                "it has {given} rows for {} `{}` nodes{hint}",
                nodes.count(),
                nodes.name()
            )));
        }
        Ok(rows)
    }

    /// Selects one output row per seed node, pair or graph.
    pub(crate) fn of_seeds(self, batch: &Batch) -> Result<Tensor<2>, PredictError> {
        let seeds = batch.seeds();
        if let Some(set) = seeds.node_set() {
            let all = self.of_nodes(batch, set)?;
            let index = Index::new(all.dims()[0], seeds.node_rows(), batch.device())
                .expect("seeds are among a batch's first nodes");
            return Ok(gather(all, &index));
        }
        let (count, unit, hint) = match seeds.pairs() {
            Some(pairs) => (pairs.len(), "pairs", ""),
            None => (seeds.ids.len(), "graphs", "; pool the nodes with `GlobalPool`"),
        };
        match self.0 {
            Parts::Single(rows) if rows.dims()[0] == count => Ok(rows),
            Parts::Single(rows) => {
                Err(PredictError::Output(format!("it has {} rows for {count} {unit}{hint}", rows.dims()[0])))
            }
            Parts::ByType(_) => Err(PredictError::Output(format!("it is a `ByType`, but {unit} need a single tensor"))),
        }
    }
}

/// Runs the model, and returns one output row for each of the batch's seeds or pairs.
#[cfg(feature = "train")]
pub(crate) fn of_seeds<M: GraphModel>(model: &M, batch: &Batch) -> Result<Tensor<2>, PredictError> {
    Into::<Outputs>::into(model.forward_batch(batch)).of_seeds(batch)
}

/// A function that runs a model on a batch and returns the scored rows, such as [`of_seeds`].
#[cfg(feature = "train")]
pub(crate) type Forward<M> = fn(&M, &Batch) -> Result<Tensor<2>, PredictError>;

/// Copies the outputs to the host. Returns an error if any value is not finite.
pub(crate) fn download(outputs: Tensor<2>) -> Result<Vec<f32>, PredictError> {
    let device = outputs.device();
    let values: Vec<f32> = outputs
        .try_into_data()
        .map_err(|cause| PredictError::device(&device, cause))?
        .convert::<f32>()
        .try_into_vec()
        .expect("it was converted");
    // Unlike `all`, this fold has no early exit, so the compiler can vectorise it.
    if values.iter().fold(true, |are_finite, value| are_finite & value.is_finite()) {
        Ok(values)
    } else {
        Err(PredictError::NotFinite)
    }
}

/// A link prediction model: an encoder that embeds the nodes, and a [`Decoder`] that scores pairs of them.
///
/// The pairs are a batch's seed links and their negative samples.
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct LinkModel<E, D> {
    /// The encoder, which returns one embedding per node.
    pub encoder: E,
    /// The decoder, which scores pairs of node embeddings.
    pub decoder: D,
}

impl<E: GraphModel + ModuleDisplay, D: Decoder + ModuleDisplay> LinkModel<E, D> {
    /// Creates a link prediction model from an encoder and a decoder.
    pub fn new(encoder: E, decoder: D) -> Self {
        Self { encoder, decoder }
    }

    pub(crate) fn score(&self, batch: &Batch) -> Result<Tensor<2>, PredictError> {
        let (graph, device) = (batch.sample().graph(), batch.device());
        let seeds = batch
            .seeds()
            .pairs()
            .ok_or_else(|| PredictError::Output("a `LinkModel` needs a batch of links".into()))?;
        let outputs: Outputs = self.encoder.forward_batch(batch).into();
        // Stack the embeddings of the node types in use, and note the first row of each type.
        let (mut parts, mut firsts, mut total) = (Vec::<Tensor<2>>::new(), vec![None; graph.node_sets().len()], 0);
        for set in seeds.iter().flat_map(|pair| graph.relation_ends(pair.relation as usize)) {
            if firsts[set].is_none() {
                let rows = outputs.of_nodes(batch, set)?;
                if parts
                    .first()
                    .is_some_and(|first| matches!(outputs.0, Parts::Single(_)) || first.dims()[1] != rows.dims()[1])
                {
                    return Err(PredictError::Output(
                        "links between node types need a `ByType` with the same number of features for each type"
                            .into(),
                    ));
                }
                firsts[set] = Some(total);
                total += rows.dims()[0] as u32;
                parts.push(rows);
            }
        }
        if parts.is_empty() {
            return Err(PredictError::Output("the batch has no links".into()));
        }
        let pair = |&Pair { relation, source, target, .. }| {
            let [from, to] = graph.relation_ends(relation as usize).map(|set| firsts[set].unwrap_or(0));
            (from + source, to + target)
        };
        let pairs = Graph::from_edges(total as usize, seeds.iter().map(pair), device)
            .expect("the ends are among a batch's first nodes");
        let relations = Index::new(graph.num_relations(), seeds.iter().map(|pair| pair.relation), device)
            .expect("the links were checked");
        Ok(self.decoder.forward(concat_rows(parts), &pairs, &relations))
    }
}

/// The output has one row per seed link of the batch, followed by one row per negative sample.
impl<E: GraphModel + ModuleDisplay, D: Decoder + ModuleDisplay> GraphModel for LinkModel<E, D> {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        self.score(batch).unwrap_or_else(|error| panic!("{error}"))
    }
}
