//! Copies of rows, picked by id.

use std::ops::Range;

use burn_flex::FlexTensor;
use pulp::Simd;

use super::runtime::{
    blocks::{BlockKernel, Blocks},
    lanes::write_row,
    matrix::{Matrix, words},
    real::Real,
    stored::Stored,
    tile::prefetch,
};
use crate::{spec::Gather, storage::Output};

const PREFETCH_ROWS: usize = 8;

pub(super) fn run<T: Real, E: Stored<Real = T>>(
    mut kernel: Gather<FlexTensor, FlexTensor>,
    output: Output,
) -> FlexTensor {
    let x = Matrix::<E>::of(&mut kernel.x);
    let winners = kernel.winners.as_mut().map(|pair| pair.each_mut().map(Matrix::of));
    let rows = Rows { x, ids: &words(&kernel.ids)[..kernel.count], winners };
    Blocks::even(kernel.count, x.width).write::<E>(output, &rows)
}

struct Rows<'a, E: Stored> {
    x: Matrix<'a, E>,
    ids: &'a [u32],
    winners: Option<[Matrix<'a, E>; 2]>,
}

impl<T: Real, E: Stored<Real = T>> BlockKernel for Rows<'_, E> {
    type Real = T;
    type Levels = E;

    fn overwrites(&self) -> bool {
        true
    }

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [T]) {
        let Self { x, ids, winners } = *self;
        if x.width == 1 && winners.is_none() {
            for (out, &id) in out.iter_mut().zip(&ids[rows]) {
                *out = x.values[id as usize * x.stride].widen();
            }
            return;
        }
        for (place, row) in rows.enumerate() {
            let out = (&mut out[place * x.width..], x.width);
            if let Some(&upcoming) = ids.get(row + PREFETCH_ROWS) {
                prefetch(x.values, upcoming as usize * x.stride, x.width);
            }
            let id = ids[row] as usize;
            match winners {
                None => write_row(
                    simd,
                    out,
                    [x.onwards(id)],
                    [],
                    #[inline(always)]
                    |[x], []| x,
                ),
                Some([input, output]) => {
                    let operands = [x.onwards(id), input.onwards(row), output.onwards(id)];
                    write_row(
                        simd,
                        out,
                        operands,
                        [],
                        #[inline(always)]
                        |[x, input, output], []| input.if_equal(output, x, x.constant(0.0)),
                    );
                }
            }
        }
    }
}
