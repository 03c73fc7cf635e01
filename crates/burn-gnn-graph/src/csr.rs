use std::{ops::Range, sync::Arc};

use crate::Ids;

/// The number of edges in a piece of a hub. A hub is a CSR row with more edges than this, and the CPU kernels reduce it
/// in pieces of this size.
///
/// The pieces depend only on the graph, so sums are reproducible bit for bit with any number of threads.
pub const PIECE_EDGES: usize = 512;

/// An adjacency matrix in compressed sparse row (CSR) format.
///
/// Its parts are packed into one array, so that a GPU kernel needs only one buffer binding for them. The last two parts
/// describe the hubs, which are the rows with more than [`PIECE_EDGES`] edges. Both are absent if there is no hub.
///
/// | Part | Length | Holds |
/// |---|---|---|
/// | columns | `edges` | the opposite endpoint of each edge, in the caller's order within a row |
/// | offsets | `rows + 1` | where each row starts in the columns |
/// | piece offsets | `rows + 1` | where each row starts among the pieces of the hubs |
/// | piece rows | `pieces` | the hub that each piece belongs to |
#[derive(Debug, Clone)]
pub struct Csr {
    shape: CsrShape,
    words: Arc<Vec<u32>>,
}

/// The sizes of a packed [`Csr`], which determine where each of its parts starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct CsrShape {
    /// The number of rows.
    pub rows: usize,
    /// The number of edges.
    pub edges: usize,
    /// The total number of pieces that the hubs are split into. See [`PIECE_EDGES`].
    pub pieces: usize,
}

impl CsrShape {
    /// The length of the packed array.
    pub fn words(self) -> usize {
        let hubs = if self.pieces > 0 { self.rows + 1 + self.pieces } else { 0 };
        self.edges + self.rows + 1 + hubs
    }

    /// Whether `words` starts with a valid packed CSR of this shape, in which every column index is below `columns`.
    pub fn describes(self, words: &[u32], columns: usize) -> bool {
        let sizes = [self.rows, self.edges, self.pieces];
        if sizes.iter().any(|&size| size > words.len()) || words.len() < self.words() {
            return false;
        }
        let (found, tables) = words[..self.words()].split_at(self.edges);
        let offsets = &tables[..=self.rows];
        if !offsets.is_sorted() || offsets[self.rows] as usize != self.edges {
            return false;
        }
        let degrees: Vec<u32> = offsets.windows(2).map(|row| row[1] - row[0]).collect();
        let mut expected = Vec::with_capacity(tables.len());
        Csr::append_row_tables(&mut expected, &degrees, self);
        Csr::shape_of(&degrees) == self && expected == tables && found.iter().all(|&column| (column as usize) < columns)
    }
}

impl Csr {
    /// A stable counting sort of `columns` by `rows`.
    pub(crate) fn sort(rows: &Ids, columns: impl Iterator<Item = u32>) -> Self {
        let mut next = rows.counts();
        let (shape, mut words) = Self::allocate(&next);
        words.resize(shape.edges, 0);
        Self::append_row_tables(&mut words, &next, shape);
        next.copy_from_slice(&words[shape.edges..][..shape.rows]);
        for (&row, column) in rows.as_slice().iter().zip(columns) {
            let slot = &mut next[row as usize];
            words[*slot as usize] = column;
            *slot += 1;
        }
        Self { shape, words: Arc::new(words) }
    }

    /// The block-diagonal matrix of `parts`, each given with its number of columns.
    pub(crate) fn stack(parts: &[(&Csr, usize)]) -> Self {
        let mut degrees = Vec::with_capacity(parts.iter().map(|(part, _)| part.shape.rows).sum());
        parts.iter().for_each(|(part, _)| degrees.extend(part.degrees()));
        let (shape, mut words) = Self::allocate(&degrees);
        let mut shift = 0;
        for &(part, columns) in parts {
            words.extend(part.view().columns.iter().map(|column| column + shift));
            shift += columns as u32;
        }
        Self::append_row_tables(&mut words, &degrees, shape);
        Self { shape, words: Arc::new(words) }
    }

    fn shape_of(degrees: &[u32]) -> CsrShape {
        CsrShape {
            rows: degrees.len(),
            edges: degrees.iter().map(|&degree| degree as usize).sum(),
            pieces: degrees.iter().map(|&degree| piece_count(degree) as usize).sum(),
        }
    }

    fn allocate(degrees: &[u32]) -> (CsrShape, Vec<u32>) {
        let shape = Self::shape_of(degrees);
        (shape, Vec::with_capacity(shape.words()))
    }

    fn append_row_tables(words: &mut Vec<u32>, degrees: &[u32], shape: CsrShape) {
        append_running_sum(words, degrees.iter().copied());
        if shape.pieces > 0 {
            let counts = degrees.iter().map(|&degree| piece_count(degree));
            append_running_sum(words, counts.clone());
            for (row, count) in counts.enumerate() {
                words.extend(std::iter::repeat_n(row as u32, count as usize));
            }
        }
    }

    /// The numbers of rows, edges and pieces.
    pub fn shape(&self) -> CsrShape {
        self.shape
    }

    /// Borrows the parts of the packed array as slices.
    pub fn view(&self) -> CsrView<'_> {
        CsrView::new(self.shape, &self.words)
    }

    /// The number of edges in each row.
    pub fn degrees(&self) -> impl Iterator<Item = u32> + '_ {
        self.view().offsets.array_windows().map(|[start, end]| end - start)
    }
}

impl AsRef<[u32]> for Csr {
    fn as_ref(&self) -> &[u32] {
        &self.words
    }
}

fn piece_count(degree: u32) -> u32 {
    if degree as usize > PIECE_EDGES { degree.div_ceil(PIECE_EDGES as u32) } else { 0 }
}

fn append_running_sum(words: &mut Vec<u32>, counts: impl Iterator<Item = u32>) {
    let mut total = 0;
    words.push(total);
    words.extend(counts.map(|count| {
        total += count;
        total
    }));
}

/// The parts of a packed [`Csr`], as slices. Malformed contents can make its methods panic, but cannot cause undefined
/// behaviour.
#[derive(Debug, Clone, Copy)]
pub struct CsrView<'a> {
    /// The column index of each edge, which is the endpoint opposite to its row.
    pub columns: &'a [u32],
    /// The position in `columns` at which each row starts, followed by the number of edges.
    pub offsets: &'a [u32],
    piece_offsets: &'a [u32],
    piece_rows: &'a [u32],
}

impl<'a> CsrView<'a> {
    /// Splits a packed array into its parts.
    ///
    /// # Panics
    ///
    /// If the length of `words` does not match `shape`.
    pub fn new(shape: CsrShape, words: &'a [u32]) -> Self {
        assert_eq!(words.len(), shape.words(), "the packed CSR does not fit {shape:?}");
        let (columns, rest) = words.split_at(shape.edges);
        let (offsets, rest) = rest.split_at(shape.rows + 1);
        let (piece_offsets, piece_rows) = rest.split_at(rest.len() - shape.pieces);
        Self { columns, offsets, piece_offsets, piece_rows }
    }

    /// A view of a plain CSR, whose hubs are not split into pieces.
    #[inline]
    pub(crate) fn unsplit(offsets: &'a [u32], columns: &'a [u32]) -> Self {
        Self { columns, offsets, piece_offsets: &[], piece_rows: &[] }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The total number of pieces that the hubs are split into. See [`PIECE_EDGES`].
    #[inline]
    pub fn pieces(&self) -> usize {
        self.piece_rows.len()
    }

    /// The positions of a row's edges in `columns`.
    #[inline]
    pub fn row(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// The indices of a row's pieces. The range is empty unless the row is a hub.
    #[inline]
    pub fn pieces_of(&self, row: usize) -> Range<usize> {
        if self.piece_rows.is_empty() {
            return 0..0;
        }
        self.piece_offsets[row] as usize..self.piece_offsets[row + 1] as usize
    }

    /// Estimates the number of edges in the rows before `row`, not counting hubs. The error is less than one piece for
    /// each hub.
    #[inline]
    pub fn light_edges_before(&self, row: usize) -> usize {
        let pieces = self.piece_offsets.get(row).map_or(0, |&count| count as usize);
        (self.offsets[row] as usize).saturating_sub(pieces * PIECE_EDGES)
    }

    /// Splits a range of edge positions into `(row, positions)` runs. Each run lies within one row, and has at most
    /// [`PIECE_EDGES`] edges.
    pub fn runs(self, mut positions: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let first_after = self.offsets.partition_point(|&offset| offset as usize <= positions.start);
        let mut row = first_after.saturating_sub(1);
        std::iter::from_fn(move || {
            let start = (!positions.is_empty()).then_some(positions.start)?;
            while self.row(row).end <= start {
                row += 1;
            }
            positions.start = positions.end.min(self.row(row).end).min(start + PIECE_EDGES);
            Some((row, start..positions.start))
        })
    }

    /// The row that a piece belongs to, and the positions of the piece's edges.
    #[inline]
    pub fn piece(&self, piece: usize) -> (usize, Range<usize>) {
        let row = self.piece_rows[piece] as usize;
        let edges = self.row(row);
        let start = edges.start + (piece - self.piece_offsets[row] as usize) * PIECE_EDGES;
        (row, start..edges.end.min(start + PIECE_EDGES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_degrees(degrees: &[usize]) -> Csr {
        let rows = degrees.iter().enumerate();
        let ids = rows.flat_map(|(row, &degree)| std::iter::repeat_n(row, degree));
        Ids::new(degrees.len(), ids).unwrap().groups().clone()
    }

    #[test]
    fn sorting_keeps_the_order_within_a_row() {
        let ids = Ids::new(4, [2, 0, 2, 0, 2]).unwrap();
        let view = ids.groups().view();
        assert_eq!(view.columns, [1, 3, 0, 2, 4]);
        assert_eq!(view.offsets, [0, 2, 2, 5, 5]);
    }

    #[test]
    fn pieces_cover_exactly_the_hubs() {
        let csr = with_degrees(&[PIECE_EDGES, PIECE_EDGES + 1, 0, 3 * PIECE_EDGES]);
        let view = csr.view();
        let counts: Vec<_> = (0..4).map(|row| view.pieces_of(row).len()).collect();
        assert_eq!(counts, [0, 2, 0, 3]);
        for row in [1, 3] {
            let covered = view.pieces_of(row).flat_map(|piece| view.piece(piece).1);
            assert!(covered.eq(view.row(row)));
        }
    }

    #[test]
    fn any_changed_table_or_large_column_is_told() {
        let csr = with_degrees(&[2, PIECE_EDGES + 1, 0, 3]);
        let (shape, edges) = (csr.shape(), csr.shape().edges);
        assert!(shape.describes(csr.as_ref(), edges));
        assert!(!shape.describes(csr.as_ref(), edges - 1));
        assert!(!shape.describes(&csr.as_ref()[1..], edges));
        for at in edges..shape.words() {
            let mut words = csr.as_ref().to_vec();
            words[at] += 600;
            assert!(!shape.describes(&words, edges), "word {at}");
        }
    }

    #[test]
    fn stacking_equals_sorting_the_whole() {
        let (first, second) = (with_degrees(&[2, 700]), with_degrees(&[0, 1300, 1]));
        let stacked = Csr::stack(&[(&first, 702), (&second, 1301)]);
        assert_eq!(stacked.as_ref(), with_degrees(&[2, 700, 0, 1300, 1]).as_ref());
    }
}
