//! Chooses the kernel for an aggregation of the messages into each row.

use burn_flex::FlexTensor;

use super::{
    epilogue::BoundEpilogue,
    extreme,
    runtime::{matrix::Matrix, messages::Walk, real::Real, rows::reduce_to, stored::Stored, table::Table},
    slabs::by_slabs,
    spmv::Spmv,
    sum::{Loops, Sum},
};
use crate::{
    spec::{Aggregate, Combine},
    storage::Output,
};

pub(super) fn run<T: Real, E: Stored<Real = T>>(
    mut kernel: Aggregate<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let walk = Walk::<E>::of(&mut kernel.messages);
    let x = Matrix::of(&mut kernel.x);
    let epilogue = BoundEpilogue::of(&mut kernel.epilogue);
    match kernel.combine {
        Combine::Max => return extreme::forward(walk, x, T::one(), epilogue, output),
        Combine::Min => return extreme::forward(walk, x, -T::one(), epilogue, output),
        Combine::Sum => {}
    }
    let [column_scales, row_scales, loops] = kernel.scales.as_mut().map_or([None; 3], |scales| {
        let values = Matrix::<T>::of(&mut scales.values);
        [scales.columns, scales.rows, scales.loops].map(|kind| Some(values.row(kind?)))
    });
    let loops = loops.map(|weights| Loops { weights, column_scales });
    if walk.width() == 1 {
        let sum = Sum { walk, x: Table::new(x), column_scales, row_scales, loops, epilogue };
        return reduce_to::<E>(walk.csr, output, &Spmv::of(&sum));
    }
    by_slabs((walk, column_scales), x, output, |slab, x| {
        let (walk, column_scales, epilogue) = (slab.walk, slab.column_scales, epilogue.onwards(slab.first));
        slab.reduce(&Sum { walk, x: Table::new(x), column_scales, row_scales, loops, epilogue })
    })
}
