//! Global attention among all nodes of each graph, computed for a bounded number of node pairs at a time.

use burn::{nn::Linear, prelude::*};
use burn_gnn_kernels::working_dtype;

use super::{replica::Replica, sweep::add_rows};
use crate::{
    graph::{Graph, Index, Nodes},
    ops::{Op, gather, zeros, zeros_in},
};

/// This many pairs take about 12 MiB, once they are sorted both by target and by source.
const PAIRS_PER_BLOCK: usize = 1 << 19;

/// A range of targets, each of which attends to all nodes of its graph. The nodes must be sorted by graph.
#[derive(Clone, Copy)]
struct Block {
    start: usize,
    end: usize,
}

impl Block {
    /// Splits the nodes into blocks. Small graphs share a block, and a large graph spans many.
    fn all(membership: &Index) -> Vec<Self> {
        let members = membership.ids().groups().view();
        let (mut blocks, mut pairs) = (Vec::<Self>::new(), 0);
        for nodes in (0..members.rows()).map(|member| members.row(member)) {
            for position in nodes.clone() {
                match blocks.last_mut() {
                    Some(open) if pairs + nodes.len() <= PAIRS_PER_BLOCK => open.end += 1,
                    _ => {
                        blocks.push(Self { start: position, end: position + 1 });
                        pairs = 0;
                    }
                }
                pairs += nodes.len();
            }
        }
        blocks
    }

    /// The ids of the block's sources and targets within the batch, and the bipartite graph of the pairs between them.
    fn pairs(self, membership: &Index) -> ([Index; 2], Graph) {
        const IN_RANGE: &str = "the ids are the batch's own";
        let (members, device) = (membership.ids().groups().view(), membership.device());
        let fellows = |position: usize| members.row(membership.as_slice()[position] as usize);
        let (sources, targets) = (fellows(self.start).start..fellows(self.end - 1).end, self.start..self.end);
        let (first, nodes) = (sources.start, Nodes::Bipartite { sources: sources.len(), targets: targets.len() });
        let pairs = targets
            .clone()
            .flat_map(|target| fellows(target).map(move |source| (source - first, target - self.start)));
        let ends = [sources, targets].map(|positions| Index::new(membership.len(), positions, device).expect(IN_RANGE));
        (ends, Graph::from_edges(nodes, pairs, device).expect(IN_RANGE))
    }
}

/// Runs `layer([sources, targets], pairs)` on the complete graph, with self-loops, of each graph in a batch. Both
/// inputs have a row per node, and the output has the width of the second.
///
/// The blocks of pairs are not saved. The backward pass builds each of them again.
#[track_caller]
pub(crate) fn over_all_pairs(
    inputs: [Tensor<2>; 2],
    membership: &Index,
    layer: impl Fn([Tensor<2>; 2], &Graph) -> Tensor<2> + Send + 'static,
) -> Tensor<2> {
    if let Some(sorting) = membership.sorting() {
        let sorted = inputs.map(|input| gather(input, &sorting.order));
        return gather(in_order(sorted, &sorting.ids, layer), &sorting.places);
    }
    in_order(inputs, membership, layer)
}

#[track_caller]
fn in_order(
    inputs: [Tensor<2>; 2],
    membership: &Index,
    layer: impl Fn([Tensor<2>; 2], &Graph) -> Tensor<2> + Send + 'static,
) -> Tensor<2> {
    let (mut op, membership, blocks) = (Op::default(), membership.clone(), Block::all(membership));
    let inputs = inputs.map(|input| op.input(input));
    let replica = Replica::new("attention", &mut op, &None::<Linear>);
    let dims = inputs[1].0.dims();
    let (mut output, mut all_seeds) = (zeros(dims, &inputs[1].0), Vec::new());
    for block in &blocks {
        let (ends, pairs) = block.pairs(&membership);
        let rows = [0, 1].map(|end| gather(inputs[end].0.clone(), &ends[end]));
        let (mut parts, seeds) = replica.forward(|_| vec![layer(rows, &pairs)]);
        output = add_rows(output, parts.remove(0), &ends[1]);
        all_seeds.push(seeds);
    }
    op.finish(output, dims, move |grad, grads| {
        let start =
            |(input, _): &(Tensor<2>, _)| zeros_in(input.dims(), working_dtype(input.dtype()), membership.device());
        let (mut totals, tracker) = (Vec::from(inputs.each_ref().map(start)), replica.tracker());
        for (block, seeds) in blocks.iter().zip(all_seeds) {
            let (ends, pairs) = block.pairs(&membership);
            let leaves = [0, 1].map(|end| tracker.track(gather(inputs[end].0.clone(), &ends[end])));
            let cotangent = gather(grad.clone(), &ends[1]);
            let (mut inner, _) = replica
                .retrace(seeds, |_| vec![layer(leaves.clone(), &pairs)])
                .backward(vec![Some(cotangent)])
                .expect("the leaves are tracked");
            let add = |((total, leaf), rows): ((Tensor<2>, Tensor<2>), &Index)| {
                let part = leaf.grad_remove(&mut inner).expect("the layer reads both ends").cast(total.dtype());
                add_rows(total, part, rows)
            };
            totals = totals.into_iter().zip(leaves).zip(&ends).map(add).collect();
        }
        for (total, (_, slot)) in totals.into_iter().zip(inputs) {
            grads.set(slot, || total);
        }
    })
}
