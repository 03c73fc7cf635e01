//! What a task or a predictor asks of a model.

use burn::{module::ModuleDisplay, prelude::*};

use super::{Batch, PredictError};
use crate::{
    data::Pair,
    graph::{ByType, Graph, Index},
    nn::{Decoder, GraphLayer},
    ops::{concat_rows, gather},
};

/// A model that takes what it needs from a [`Batch`].
///
/// Every [`GraphLayer`] is one, and is given the batch's `inputs()` and `edges()`. Implement this
/// for a model that wants codes, ids, blocks, fields or a heterogeneous graph.
#[diagnostic::on_unimplemented(
    note = "write `impl GraphLayer for {Self}` if it takes features and edges, or else `impl GraphModel for {Self}`"
)]
pub trait GraphModel: Module {
    /// `Tensor<2>`, or [`ByType`] on a heterogeneous graph.
    type Output: Into<Outputs>;

    /// A row for each node, or for each graph if graphs are predicted. A model that runs on blocks
    /// gives the rows of the last.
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
    /// The rows of a node set, if the model gives any.
    pub(crate) fn of_set(&self, batch: &Batch, set: usize) -> Option<Tensor<2>> {
        match &self.0 {
            Parts::Single(rows) => Some(rows.clone()),
            Parts::ByType(by_type) => by_type.get(batch.sample().graph().node_sets()[set].name()).cloned(),
        }
    }

    /// The rows of a node set, which are those of the batch or of its last block.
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

    /// A row for each seed node, pair or graph.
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
            Parts::ByType(_) => Err(PredictError::Output(format!("it is by node type, but {unit} need one tensor"))),
        }
    }
}

/// A row of outputs for each of a batch's seeds or pairs.
#[cfg(feature = "train")]
pub(crate) fn of_seeds<M: GraphModel>(model: &M, batch: &Batch) -> Result<Tensor<2>, PredictError> {
    Into::<Outputs>::into(model.forward_batch(batch)).of_seeds(batch)
}

/// A way to run a model, such as [`of_seeds`].
#[cfg(feature = "train")]
pub(crate) type Forward<M> = fn(&M, &Batch) -> Result<Tensor<2>, PredictError>;

/// The values on the host, all of them finite.
pub(crate) fn download(outputs: Tensor<2>) -> Result<Vec<f32>, PredictError> {
    let device = outputs.device();
    let values: Vec<f32> = outputs
        .try_into_data()
        .map_err(|cause| PredictError::device(&device, cause))?
        .convert::<f32>()
        .try_into_vec()
        .expect("it was converted");
    // Without an early exit, this runs in vectors.
    if values.iter().fold(true, |are_finite, value| are_finite & value.is_finite()) {
        Ok(values)
    } else {
        Err(PredictError::NotFinite)
    }
}

/// Embeds nodes with an encoder, and scores a batch's links and negatives with a [`Decoder`].
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct LinkModel<E, D> {
    /// Gives a row for each node.
    pub encoder: E,
    /// Scores pairs of them.
    pub decoder: D,
}

impl<E: GraphModel + ModuleDisplay, D: Decoder + ModuleDisplay> LinkModel<E, D> {
    /// Joins the two.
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
        // The embeddings of each node type in use, stacked, and where each type starts.
        let (mut parts, mut firsts, mut total) = (Vec::<Tensor<2>>::new(), vec![None; graph.node_sets().len()], 0);
        for set in seeds.iter().flat_map(|pair| graph.relation_ends(pair.relation as usize)) {
            if firsts[set].is_none() {
                let rows = outputs.of_nodes(batch, set)?;
                if parts
                    .first()
                    .is_some_and(|first| matches!(outputs.0, Parts::Single(_)) || first.dims()[1] != rows.dims()[1])
                {
                    return Err(PredictError::Output(
                        "links between node types need a `ByType` with one width for all".into(),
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

/// A row for each link of the batch, then for each negative.
impl<E: GraphModel + ModuleDisplay, D: Decoder + ModuleDisplay> GraphModel for LinkModel<E, D> {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        self.score(batch).unwrap_or_else(|error| panic!("{error}"))
    }
}
