//! A few edges of one row, for kernels that go over them several times while they are in cache.

use std::ops::Range;

use burn_gnn_graph::CsrView;
use pulp::Simd;

use super::{
    column::BATCH,
    lanes::Lanes,
    messages::STREAM_EDGES,
    real::Real,
    stored::Stored,
    table::Rows,
    tile::{Tile, for_tiles, prefetch},
};

pub(crate) struct Batch<'b> {
    pub row: usize,
    pub columns: &'b [u32],
    /// The columns of as many later edges, to prefetch.
    pub upcoming: &'b [u32],
    /// The graph's edges that this stands for.
    pub edges: Range<usize>,
    /// The column whose edges are left out, or none that exists.
    skipped: u32,
}

impl Batch<'_> {
    /// With `loops`, the graph's self-loops are left out, and each row below that number gets one
    /// after its last edge.
    #[inline(always)]
    pub fn for_each(
        csr: CsrView,
        row: usize,
        edges: Range<usize>,
        loops: Option<usize>,
        mut visit: impl FnMut(&Batch),
    ) {
        let skipped = loops.map_or(u32::MAX, |_| row as u32);
        let has_loop = loops.is_some_and(|loops| row < loops) && edges.end == csr.row(row).end;
        let mut kept = [0; BATCH];
        for start in (edges.start..edges.end + usize::from(has_loop)).step_by(BATCH) {
            let end = edges.end.min(start + BATCH);
            let mut columns = &csr.columns[start..end];
            if loops.is_some() {
                let mut len = 0;
                for &column in columns {
                    kept[len % BATCH] = column;
                    len += usize::from(column != skipped);
                }
                if has_loop && end - start < BATCH {
                    kept[len % BATCH] = skipped;
                    len += 1;
                }
                columns = &kept[..len];
            }
            prefetch(csr.columns, start + STREAM_EDGES, BATCH / 2);
            let ahead = start + BATCH..start + BATCH + columns.len();
            visit(&Batch {
                row,
                columns,
                upcoming: csr.columns.get(ahead).unwrap_or(columns),
                edges: start..end,
                skipped,
            });
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.columns.len()
    }

    /// The position in the CSR of each edge but an added self-loop, which comes last.
    #[inline(always)]
    pub fn positions(&self, csr: CsrView) -> impl Iterator<Item = usize> {
        (self.edges.clone()).filter(move |&position| csr.columns[position] != self.skipped)
    }
}

/// One head of a batch: where its features lie in a row, and its lane in a register per edge.
#[derive(Clone, Copy)]
pub(crate) struct Head<'b, S> {
    pub simd: S,
    pub batch: &'b Batch<'b>,
    pub index: usize,
    pub lane: usize,
    pub channels: usize,
}

/// What a [`sweep`](Head::sweep) does at one register of one edge.
pub(crate) struct Step<S: Simd, T: Real, const N: usize, const M: usize> {
    /// The features of the row itself, and those of the edge's column.
    pub own: [Lanes<S, T>; N],
    pub other: Lanes<S, T>,
    /// The edge's factor, in every lane.
    pub factor: Lanes<S, T>,
    pub sums: [Lanes<S, T>; M],
}

impl<S: Simd> Head<'_, S> {
    /// Goes over the edges once for each tile of the head's features.
    ///
    /// At each register, `step` updates the `sums` and gives two factors. If there are `dots`, the
    /// products of those are added to the edge's lane there. All slices are whole rows.
    #[inline(always)]
    pub fn sweep<T: Real, E: Stored<Real = T>, const N: usize, const M: usize>(
        self,
        (own, others, prefetch): ([&[E]; N], Rows<E>, bool),
        factors: Option<&[Lanes<S, T>]>,
        mut sums: [&mut [T]; M],
        mut dots: Option<&mut [Lanes<S, T>]>,
        step: impl Fn(&mut Step<S, T, N, M>) -> [Lanes<S, T>; 2],
    ) {
        let (first, len) = (self.index * self.channels, self.batch.len());
        let (lane, upcoming) = (self.lane % Lanes::<S, T>::COUNT, &self.batch.upcoming[..len]);
        let zero = Lanes::splat(self.simd, T::zero());
        for_tiles!(self.simd, T, self.channels, [4, 2, 1], |tile| {
            let (others, inside) = (others.tiles(tile, first).first(len), tile.inside::<T>());
            let tile = Tile { start: first + tile.start, ..tile };
            let own = tile.load_each(own);
            let mut state = tile.load_each::<T, T, M>(std::array::from_fn(|part| &*sums[part]));
            let factors = factors.map(|factors| &factors[..len]);
            let mut dots = dots.as_mut().map(|dots| &mut dots[..len]);
            for (edge, &upcoming) in (0..len).zip(upcoming) {
                if prefetch {
                    others.prefetch(upcoming);
                }
                let (loaded, mut dot) = (others.load(edge), zero);
                let factor = match factors {
                    Some(factors) => Lanes::splat(self.simd, factors[edge].as_slice()[lane]),
                    None => zero,
                };
                for k in (0..loaded.len()).rev() {
                    let mut at = Step { own: own[k], other: loaded[k], factor, sums: state[k] };
                    let [left, right] = step(&mut at);
                    state[k] = at.sums;
                    dot = match k + 1 == loaded.len() {
                        true => inside.if_greater(zero, left * right, zero),
                        false => left.mul_add(right, dot),
                    };
                }
                if let Some(dots) = &mut dots {
                    let place = &mut dots[edge].as_mut_slice()[lane];
                    *place = *place + dot.sum();
                }
            }
            for (part, sum) in sums.iter_mut().enumerate() {
                let mut registers = tile.splat(T::zero());
                for (register, state) in registers.iter_mut().zip(&state) {
                    *register = state[part];
                }
                tile.store(registers, sum);
            }
        });
    }

    /// Adds each column's features, times its edge's factor.
    #[inline(always)]
    pub fn add_weighted<T: Real, E: Stored<Real = T>>(
        self,
        (others, prefetch): (Rows<E>, bool),
        factors: &[Lanes<S, T>],
        sum: &mut [T],
    ) {
        self.sweep(
            ([], others, prefetch),
            Some(factors),
            [sum],
            None,
            #[inline(always)]
            |at| {
                at.sums[0] = at.other.mul_add(at.factor, at.sums[0]);
                [at.other; 2]
            },
        );
    }

    /// Adds to each edge's lane the dot product of the row's features and the column's.
    #[inline(always)]
    pub fn add_dots<T: Real, E: Stored<Real = T>>(
        self,
        own: &[E],
        (others, prefetch): (Rows<E>, bool),
        dots: &mut [Lanes<S, T>],
    ) {
        self.sweep(
            ([own], others, prefetch),
            None,
            [],
            Some(dots),
            #[inline(always)]
            |at| [at.own[0], at.other],
        );
    }
}
