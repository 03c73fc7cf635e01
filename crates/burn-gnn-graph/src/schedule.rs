//! Splits the rows of a CSR into tasks of bounded length, which are the units of work of a reduction on a GPU.

use std::ops::Range;

use crate::Csr;

/// The maximum number of edges in a GPU task of an aggregation or of attention.
pub const TASK_EDGES: usize = 128;
/// The maximum number of rows in a GPU task of a segmented matrix product. It is larger than [`TASK_EDGES`] because
/// each partial result is a whole matrix.
pub const TASK_ROWS: usize = 512;
/// The number of `u32` words in a task, which is `[start, end, slot, row]`.
pub const TASK_WORDS: usize = 4;
/// This many rounds are enough for a row of 2^31 edges.
const MAX_ROUNDS: usize = 5;

/// The sizes of the table of tasks with which a GPU reduces the rows of a CSR.
///
/// A task of the first round reduces the edges `start..end` of its row. If those are the whole row, its output slot is
/// the row. Otherwise it writes a partial result, the piece `slot - rows`, and tasks of later rounds reduce the pieces
/// `start..end` in the same way. Each round is one kernel launch. Its tasks are listed from the longest to the
/// shortest, so that the tasks in a warp finish together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Schedule {
    /// The maximum number of edges or pieces in a task.
    pub limit: u32,
    /// The total number of pieces (partial results) over all rounds.
    pub pieces: u32,
    counts: [u32; MAX_ROUNDS],
}

impl Schedule {
    /// Appends the tasks of the rows that start at `offsets`.
    fn append(offsets: &[u32], limit: usize, words: &mut Vec<u32>) -> Self {
        let (rows, limit) = (offsets.len() as u32 - 1, limit as u32);
        let mut schedule = Self { limit, ..Self::default() };
        let spans = (0..).zip(offsets.windows(2));
        let mut open: Vec<_> = spans.map(|(row, span)| [span[0], span[1], row]).collect();
        for count in &mut schedule.counts {
            let mut tasks = Vec::with_capacity(open.len());
            for [start, end, row] in std::mem::take(&mut open) {
                if end - start <= limit {
                    tasks.push([start, end, row, row]);
                    continue;
                }
                let first_piece = schedule.pieces;
                for from in (start..end).step_by(limit as usize) {
                    tasks.push([from, end.min(from + limit), rows + schedule.pieces, row]);
                    schedule.pieces += 1;
                }
                open.push([first_piece, schedule.pieces, row]);
            }
            *count = tasks.len() as u32;
            append_longest_first(&tasks, limit, words);
        }
        schedule
    }

    /// The total number of tasks over all rounds.
    pub fn tasks(self) -> usize {
        self.counts.iter().map(|&count| count as usize).sum()
    }

    /// The range of task indices of each round.
    pub fn rounds(self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        let used = self.counts.into_iter().take_while(|&count| count > 0);
        used.map(move |count| {
            end += count as usize;
            end - count as usize..end
        })
    }

    /// Whether `words` is exactly the table of tasks that this schedule describes, for a CSR with these row offsets.
    /// The offsets must be sorted.
    pub fn describes(self, words: &[u32], offsets: &[u32]) -> bool {
        let (limit, mut expected) = (self.limit as usize, Vec::new());
        [TASK_EDGES, TASK_ROWS].contains(&limit)
            && Self::append(offsets, limit, &mut expected) == self
            && expected == words
    }
}

/// Appends the tasks in descending order of length, with a stable counting sort.
fn append_longest_first(tasks: &[[u32; TASK_WORDS]], limit: u32, words: &mut Vec<u32>) {
    let bucket = |&[start, end, ..]: &[u32; TASK_WORDS]| (limit - (end - start)) as usize;
    let mut places = vec![0; limit as usize + 1];
    for task in tasks {
        places[bucket(task)] += TASK_WORDS;
    }
    let mut len = words.len();
    for place in &mut places {
        len += std::mem::replace(place, len);
    }
    words.resize(len, 0);
    for task in tasks {
        let place = &mut places[bucket(task)];
        words[*place..][..TASK_WORDS].copy_from_slice(task);
        *place += TASK_WORDS;
    }
}

impl Csr {
    /// Appends the packed array to `words`, followed by its table of GPU tasks of at most `limit` edges each.
    pub fn append_scheduled(&self, limit: usize, words: &mut Vec<u32>) -> Schedule {
        words.reserve(self.as_ref().len() + TASK_WORDS * self.shape().rows);
        words.extend_from_slice(self.as_ref());
        Schedule::append(self.view().offsets, limit, words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEGREES: [u32; 7] = [1, 0, 128, 129, 7, 128 * 128 + 1, 128 * 128];

    fn offsets() -> Vec<u32> {
        (0..=DEGREES.len()).map(|row| DEGREES[..row].iter().sum()).collect()
    }

    #[test]
    fn the_rounds_bring_each_edge_to_its_row_once_and_in_order() {
        let (offsets, mut words) = (offsets(), Vec::new());
        let schedule = Schedule::append(&offsets, TASK_EDGES, &mut words);
        let tasks = words.as_chunks::<TASK_WORDS>().0;
        let mut slots = vec![None::<Vec<u32>>; DEGREES.len() + schedule.pieces as usize];
        assert_eq!(schedule.rounds().count(), 3);
        for (round, numbers) in schedule.rounds().enumerate() {
            let (before, tasks) = (slots.clone(), &tasks[numbers]);
            assert!(tasks.is_sorted_by_key(|task| std::cmp::Reverse(task[1] - task[0])));
            for &[start, end, slot, _] in tasks {
                assert!((end - start) as usize <= TASK_EDGES);
                let piece = |piece| before[DEGREES.len() + piece as usize].clone().unwrap();
                let edges = if round == 0 { (start..end).collect() } else { (start..end).flat_map(piece).collect() };
                assert!(slots[slot as usize].replace(edges).is_none());
            }
        }
        for (slot, span) in slots.iter().zip(offsets.windows(2)) {
            assert_eq!(*slot, Some((span[0]..span[1]).collect()));
        }
    }

    #[test]
    fn any_changed_word_is_detected() {
        let (offsets, mut words) = (offsets(), Vec::new());
        let schedule = Schedule::append(&offsets, TASK_ROWS, &mut words);
        assert!(schedule.describes(&words, &offsets));
        assert!(!Schedule::default().describes(&[], &offsets));
        for at in 0..words.len() {
            let mut changed = words.clone();
            changed[at] += 1;
            assert!(!schedule.describes(&changed, &offsets), "word {at}");
        }
    }
}
