//! The best targets for each source node, from scores against all candidates that are computed in chunks.

use burn::{module::ModuleDisplay, prelude::*};

use super::Scorer;
use crate::{
    batch::{GraphModel, LinkModel, PredictError, download, guarded, upload_field},
    data::{DataError, Field, Scores},
    graph::{End, Index},
    nn::Decoder,
};

/// The maximum number of scores in one chunk. A chunk always has at least one query, even if that exceeds it.
const CHUNK_SCORES: usize = 1 << 21;

/// The embeddings of the nodes that may take one end of a link, on a device.
pub(crate) struct Candidates {
    embeddings: Tensor<2>,
    end: End,
}

impl Candidates {
    pub fn new(embeddings: &Field, end: End, device: &Device) -> Self {
        Self { embeddings: upload_field(embeddings, device, None), end }
    }

    pub fn count(&self) -> usize {
        self.embeddings.dims()[0]
    }

    pub fn queries_per_chunk(&self) -> usize {
        (CHUNK_SCORES / self.count().max(1)).max(1)
    }

    /// Scores each row of `known` against every candidate, and returns the scores in row-major order.
    pub fn scores(&self, decoder: &impl Decoder, known: &Field, relations: &Index) -> Result<Vec<f32>, PredictError> {
        let (queries, count) = (known.rows(), self.count());
        let known = upload_field(known, relations.device(), None);
        let scores = decoder.score_all(known, relations, self.embeddings.clone(), self.end);
        if scores.dims() != [queries, count] {
            let dims = scores.dims();
            return Err(PredictError::Output(format!(
                "`score_all` gives {dims:?} for {queries} queries and {count} candidates"
            )));
        }
        download(scores)
    }
}

impl<E: GraphModel + ModuleDisplay, D: Decoder + ModuleDisplay> Scorer<LinkModel<E, D>> {
    /// Recommends to each of these source nodes the `k` targets with the highest scores that it has no edge to yet.
    ///
    /// The result has a row for each `(source, relation, target)`, with each source's best target first. A source with
    /// fewer than `k` such targets gets them all. A node is never recommended to itself. In a graph without types, the
    /// relation is called `edge`.
    ///
    /// Besides the result, this keeps one embedding for each source and each target, and two million scores at a time.
    pub fn recommend(
        &self,
        relation: &str,
        sources: impl IntoIterator<Item: Into<String>>,
        k: usize,
    ) -> Result<Scores, PredictError> {
        self.check_recommends()?;
        let (graph, name) = (self.graph.graph(), relation);
        let relation = graph.relation(name)?;
        let [from, to] = graph.relation_ends(relation);
        let sources = Vec::from_iter(sources.into_iter().map(Into::into));
        let mut targets = self.ids(graph.node_sets()[to].name())?;
        // Of two equal scores the earlier target wins, which must not depend on the order of a file's rows.
        targets.sort_unstable();
        let mut columns = vec![None; graph.node_sets()[to].count()];
        for (column, id) in targets.iter().enumerate() {
            columns[self.graph.node(to, id)? as usize] = Some(column);
        }

        let embed = |set: usize, ids: &[String]| {
            self.run_nodes(graph.node_sets()[set].name(), ids, &|model, batch| {
                model.encoder.forward_batch(batch).into()
            })
        };
        let (device, seen) = (self.predictor.device(), self.graph.known_links(relation));
        let (of_sources, candidates) =
            (embed(from, &sources)?.0, Candidates::new(&embed(to, &targets)?.0, End::Target, device));
        let rows = Vec::from_iter(0..if targets.is_empty() { 0 } else { sources.len() as u32 });
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for chunk in rows.chunks(candidates.queries_per_chunk()) {
            let relations =
                Index::new(graph.num_relations(), vec![relation; chunk.len()], device).expect("the relation exists");
            let mut scores =
                guarded(|| candidates.scores(&self.predictor.model().decoder, &of_sources.select(chunk), &relations))?;
            for (&row, scores) in chunk.iter().zip(scores.chunks_exact_mut(targets.len())) {
                let source = self.graph.node(from, &sources[row as usize])?;
                let known = seen.replacements((relation as u32, source, 0), End::Target).iter().copied();
                let excluded = known.chain((from == to).then_some(source));
                excluded
                    .filter_map(|node| columns[node as usize])
                    .for_each(|column| scores[column] = f32::NAN);
                for column in highest(scores, k) {
                    keys.extend([sources[row as usize].clone(), name.into(), targets[column].clone()]);
                    values.push(scores[column]);
                }
            }
        }
        Ok(self.predictor.scores(keys, Field::floats(1, values)?, Vec::new()))
    }

    fn check_recommends(&self) -> Result<(), DataError> {
        let cause = if self.rows.is_some() {
            "`recommend` cannot take new rows; add them to the graph, and pass that graph to `Predictor::on`"
        } else if self.predictor.preprocessing().labels().is_some_and(|labels| labels.num_outputs() > 1) {
            "`recommend` needs one score for each link, but the model has several outputs"
        } else {
            return Ok(());
        };
        Err(DataError::Invalid(cause.into()))
    }
}

/// The positions of the `k` highest scores that are not NaN, highest first.
fn highest(scores: &[f32], k: usize) -> Vec<usize> {
    let mut positions = Vec::from_iter((0..scores.len()).filter(|&at| !scores[at].is_nan()));
    let order = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b));
    if k < positions.len() {
        positions.select_nth_unstable_by(k, order);
        positions.truncate(k);
    }
    positions.sort_unstable_by(order);
    positions
}
