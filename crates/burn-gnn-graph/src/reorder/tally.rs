/// A count for each id, which is listed and cleared in time proportional to the ids that occur. Unlike a hash map, it
/// lists them in the same order on every run.
pub(super) struct Tally {
    counts: Vec<u32>,
    ids: Vec<u32>,
}

impl Tally {
    pub fn new(bound: usize) -> Self {
        Self { counts: vec![0; bound], ids: Vec::new() }
    }

    /// `count` must be above 0.
    pub fn add(&mut self, id: u32, count: u32) {
        if self.get(id) == 0 {
            self.ids.push(id);
        }
        self.counts[id as usize] += count;
    }

    pub fn get(&self, id: u32) -> u32 {
        self.counts[id as usize]
    }

    pub fn entries(&self) -> impl Iterator<Item = (u32, u32)> {
        self.ids.iter().map(|&id| (id, self.get(id)))
    }

    pub fn clear(&mut self) {
        for id in self.ids.drain(..) {
            self.counts[id as usize] = 0;
        }
    }
}
