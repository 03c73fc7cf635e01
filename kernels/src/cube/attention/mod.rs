//! Attention, forward and backward. A team of units owns one head of one row, in registers.
//!
//! Members take turns at the head's vectors, and add up their parts of a dot product within the plane.
//! In the portable form a team is one unit.
//!
//! `N` is the vector size of the values, and `M` that of the keys, which may be single numbers.

mod backward;
mod forward;
mod scorer;

use std::marker::PhantomData;

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use self::scorer::{Kind, ScorerLaunch};
use super::{
    dense,
    launch::{Launcher, arg, by_rows, dims, maybe_arg},
    rows::{RowsLaunch, reduce},
    team::largest_team,
};
use crate::{
    dropout,
    spec::{Attend, AttendBackward, Attention, Gram, Score},
    storage::{Output, working_dtype},
};

pub(super) fn forward(
    kernel: Attend<CubeTensor, CubeTensor>,
    outputs: &[Output],
) -> Vec<CubeTensor> {
    let plan = Plan::new(kernel.attention, []);
    plan.reduce(outputs, |_, count, dim, rows, out| {
        let (values, keys) = (&plan.values, &plan.keys);
        forward::attend::launch(
            values.client(),
            count,
            dim,
            values.vector,
            keys.vector,
            rows,
            plan.bind(),
            out,
            plan.types(),
        );
    })
}

pub(super) fn backward(
    kernel: AttendBackward<CubeTensor, CubeTensor>,
    outputs: &[Output],
) -> Vec<CubeTensor> {
    let AttendBackward {
        attention,
        by_source,
        source_order,
        grad,
        statistics,
        output,
    } = kernel;
    let (grad, is_gatv2) = (by_rows(grad), matches!(attention.score, Score::Gatv2(_)));
    let summary = Output {
        shape: [outputs[0].shape[0], 3 * attention.heads],
        dtype: statistics.dtype,
    };
    // With GATv2, each row's part of the vector's gradient comes third.
    let at_targets = &[outputs[0], summary, outputs[0]][..2 + usize::from(is_gatv2)];
    let mut found = one_end(
        attention.clone(),
        &grad,
        statistics,
        Some(by_rows(output)),
        at_targets,
    );
    let summary = found.remove(1);
    if is_gatv2 {
        let parts = Gram::column_sums(found.remove(1));
        found.push(dense::gram(parts, outputs[1]));
    }
    if let Some(adjacency) = by_source {
        let attention = Attention {
            adjacency,
            order: source_order,
            ..attention
        };
        found.extend(one_end(
            attention,
            &grad,
            summary,
            None,
            &outputs[found.len()..],
        ));
    }
    found
}

/// By target if there is an `output`. That half adds `grad . output` to the statistics for the other.
fn one_end(
    attention: Attention<CubeTensor, CubeTensor>,
    grad: &CubeTensor,
    statistics: CubeTensor,
    output: Option<CubeTensor>,
    outputs: &[Output],
) -> Vec<CubeTensor> {
    let statistics = by_rows(statistics);
    let plan = Plan::new(attention, [grad].into_iter().chain(&output));
    plan.reduce(outputs, |_, count, dim, rows, out| {
        let (values, keys) = (&plan.values, &plan.keys);
        let (client, types) = (values.client(), plan.types());
        match &output {
            Some(output) => backward::to_targets::launch(
                client,
                count,
                dim,
                values.vector,
                keys.vector,
                rows,
                plan.bind(),
                arg(grad),
                arg(&statistics),
                arg(output),
                out,
                types,
            ),
            None => backward::to_sources::launch(
                client,
                count,
                dim,
                values.vector,
                keys.vector,
                rows,
                plan.bind(),
                arg(grad),
                arg(&statistics),
                out,
                types,
            ),
        }
    })
}

struct Plan {
    attention: Attention<CubeTensor, CubeTensor>,
    values: Launcher,
    keys: Launcher,
}

impl Plan {
    fn new<'a>(
        attention: Attention<CubeTensor, CubeTensor>,
        like_values: impl IntoIterator<Item = &'a CubeTensor>,
    ) -> Self {
        let attention = attention.map(&by_rows, &|ids| ids);
        let Attention {
            heads,
            queries,
            keys,
            values,
            ..
        } = &attention;
        let like_values: Vec<_> = like_values.into_iter().collect();
        Self {
            values: Launcher::new(
                dims(values)[1] / heads,
                [values].into_iter().chain(like_values),
                working_dtype(values.dtype),
            ),
            keys: Launcher::new(
                dims(keys)[1] / heads,
                [queries, keys],
                working_dtype(values.dtype),
            ),
            attention,
        }
    }

    /// The vectors in one head of the values, and of the keys.
    fn head_lanes(&self) -> [usize; 2] {
        let Attention {
            heads,
            keys,
            values,
            ..
        } = &self.attention;
        [
            dims(values)[1] / heads / self.values.vector,
            dims(keys)[1] / heads / self.keys.vector,
        ]
    }

    /// The units that share a head's values, and its keys. Each member has all of an additive key.
    fn teams(&self) -> [usize; 2] {
        let [of_values, of_keys] = self.head_lanes().map(|lanes| 1 << lanes.trailing_zeros());
        let team = largest_team(self.values.client()).min(of_values);
        match self.attention.score {
            Score::Additive(_) => [team, 1],
            _ => [team.min(of_keys); 2],
        }
    }

    fn types(&self) -> [ElemType; 2] {
        let [working, read, _] = self.values.types();
        [working, read]
    }

    /// Reduces into one wide buffer, which spares bindings, and cuts that into the outputs. A lone
    /// one is the sum of two halves: the gradients of the values and of keys that are the values.
    fn reduce(
        &self,
        outputs: &[Output],
        launch: impl Fn(&Launcher, CubeCount, CubeDim, RowsLaunch, TensorArg) + Sync,
    ) -> Vec<CubeTensor> {
        let terms = if outputs.len() == 1 { 2 } else { 1 };
        let width = terms * outputs.iter().map(|output| output.shape[1]).sum::<usize>();
        let (joined, mut first) = (
            reduce(
                &self.values,
                &self.attention.adjacency,
                [width, self.attention.heads * self.teams()[0]],
                launch,
            ),
            0,
        );
        let cut = |&Output { shape, dtype }: &Output| {
            let launcher = Launcher::new(1, [&joined], dtype);
            let (out, (count, dim)) = (launcher.output(shape), launcher.grid(shape[0] * shape[1]));
            let [working, _, written] = launcher.types();
            add_columns::launch(
                launcher.client(),
                count,
                dim,
                arg(&joined),
                arg(&out),
                first,
                terms,
                [working, written],
            );
            first += shape[1];
            out
        };
        outputs.iter().map(cut).collect()
    }

    fn bind<F: Float, E: Float, N: Size, M: Size>(&self) -> ScorerLaunch<F, E, N, M> {
        let attention = &self.attention;
        let (kind, parameter) = match attention.score {
            Score::Additive(slope) => (Kind::Additive, slope),
            Score::Gatv2(slope) => (Kind::Gatv2, slope),
            Score::Dot(scale) => (Kind::Dot, scale),
        };
        let probability = attention
            .dropout
            .as_ref()
            .map_or(0.0, |dropout| dropout.probability);
        let ([lanes, key_lanes], [team, key_team]) = (self.head_lanes(), self.teams());
        ScorerLaunch::new(
            arg(&attention.queries),
            arg(&attention.keys),
            arg(&attention.values),
            maybe_arg(attention.vector.as_ref()),
            maybe_arg(attention.order.as_ref()),
            maybe_arg(attention.dropout.as_ref().map(|dropout| &dropout.seed)),
            dropout::threshold(probability),
            self.values.scalar(1.0 - probability),
            self.values.scalar(parameter),
            attention.heads,
            lanes / team,
            key_lanes / key_team,
            team,
            key_team,
            kind,
            attention.self_loops,
            PhantomData,
        )
    }
}

/// The sum of `terms` runs of columns, each as wide as the output, from column `first`.
#[cube(launch)]
fn add_columns<F: Float, O: Float>(
    joined: &Tensor<F>,
    out: &mut Tensor<O>,
    first: usize,
    #[comptime] terms: usize,
    #[define(F, O)] _types: [ElemType; 2],
) {
    let (row, column) = (ABSOLUTE_POS / out.shape(1), ABSOLUTE_POS % out.shape(1));
    if row >= out.shape(0) {
        terminate!();
    }
    let mut sum = F::new(0.0f32);
    #[unroll]
    for term in 0..terms {
        sum += joined[row * joined.stride(0) + first + term * out.shape(1) + column];
    }
    out[ABSOLUTE_POS] = O::cast_from(sum);
}
