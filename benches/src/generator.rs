//! The graphs of `peer/README.md` and `README.md`, bit for bit.

pub type EdgeList = Vec<(u32, u32)>;

fn splitmix(seed: u64, index: usize) -> u64 {
    let z = seed.wrapping_add((index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ z >> 31
}

pub fn draw(seed: u64, index: usize) -> f64 {
    (splitmix(seed, index) >> 11) as f64 * 2f64.powi(-53)
}

pub fn checksum(edges: impl IntoIterator<Item = (u32, u32)>) -> String {
    typed_checksum(edges, std::iter::repeat(0))
}

pub fn typed_checksum(edges: impl IntoIterator<Item = (u32, u32)>, types: impl IntoIterator<Item = u32>) -> String {
    let hashes = edges.into_iter().zip(types).enumerate();
    let hashes = hashes.map(|(edge, ((source, target), relation))| {
        splitmix(u64::from(relation) << 48 | u64::from(source) << 24 | u64::from(target), edge)
    });
    format!("{:016x}", hashes.fold(0, u64::wrapping_add))
}

/// A graph whose degrees fall off as a power of their rank.
#[derive(Clone, Copy)]
pub struct Skewed {
    pub nodes: usize,
    drawn: usize,
    is_symmetric: bool,
}

pub const ARXIV: Skewed = Skewed { nodes: 169_343, drawn: 1_157_799, is_symmetric: true };
pub const PRODUCTS: Skewed = Skewed { nodes: 2_449_029, drawn: 61_859_140, is_symmetric: true };
pub const DENSE: Skewed = Skewed { nodes: 20_000, drawn: 5_000_000, is_symmetric: false };
pub const CORA_SIZE: Skewed = Skewed { nodes: 2_708, drawn: 5_278, is_symmetric: true };

/// The same nodes with this many million edges.
pub const fn sweep(millions: usize) -> Skewed {
    Skewed { nodes: 50_000, drawn: millions * 1_000_000, is_symmetric: false }
}

impl Skewed {
    pub fn num_edges(self) -> usize {
        self.drawn * if self.is_symmetric { 2 } else { 1 }
    }

    pub fn shrunk(self, divisor: usize) -> Self {
        Self { nodes: self.nodes / divisor, drawn: self.drawn / divisor, ..self }
    }

    pub fn edges(self) -> EdgeList {
        let node = |u: f64| ((self.nodes as f64 * (u * u)) as u64 * 2_654_435_761 % self.nodes as u64) as u32;
        let drawn = (0..self.drawn).map(|edge| (node(draw(1, edge)), node(draw(2, edge))));
        let reversed = drawn.clone().take(if self.is_symmetric { self.drawn } else { 0 });
        drawn.chain(reversed.map(|(source, target)| (target, source))).collect()
    }
}

/// A skewed graph whose edges have types.
#[derive(Clone, Copy)]
pub struct Typed {
    pub graph: Skewed,
    pub relations: usize,
    /// Whether type `r` is as rare as `1 / (r + 1)`. Otherwise all are equally likely.
    is_zipf: bool,
}

pub struct TypedEdges {
    pub nodes: usize,
    pub relations: usize,
    pub edges: EdgeList,
    pub types: Vec<u32>,
}

pub const RGCN: Typed = Typed::new(25_000, 500_000, 8, false);
pub const RGCN_MANY: Typed = Typed::new(14_541, 544_230, 474, true);
pub const RGAT: Typed = Typed::new(20_000, 100_000, 16, false);
pub const RGAT_LARGE: Typed = Typed::new(100_000, 2_000_000, 16, false);

impl Typed {
    const fn new(nodes: usize, drawn: usize, relations: usize, is_zipf: bool) -> Self {
        Self { graph: Skewed { nodes, drawn, is_symmetric: false }, relations, is_zipf }
    }

    pub fn listed(self, divisor: usize) -> TypedEdges {
        let graph = self.graph.shrunk(divisor);
        TypedEdges {
            nodes: graph.nodes,
            relations: self.relations,
            edges: graph.edges(),
            types: self.types(graph.num_edges()).collect(),
        }
    }

    pub fn types(self, edges: usize) -> impl Iterator<Item = u32> {
        let mut total = 0;
        let mut add = |rank: u64| {
            total += if self.is_zipf { (1 << 32) / rank } else { 1 };
            total
        };
        let bounds: Vec<u64> = (1..=self.relations as u64).map(&mut add).collect();
        (0..edges).map(move |edge| {
            let drawn = (draw(3, edge) * total as f64) as u64;
            bounds.partition_point(|&bound| bound <= drawn) as u32
        })
    }
}

fn symmetrized(edges: impl Iterator<Item = (u32, u32)> + Clone) -> EdgeList {
    let reversed = edges.clone().map(|(source, target)| (target, source));
    edges.chain(reversed).collect()
}

pub const STAR_LEAVES: usize = 1_000_000;

/// Each node has an edge from the next `degree` nodes, like a mesh or a radius graph.
pub fn band(nodes: usize, degree: usize) -> (usize, EdgeList) {
    let into = |target| (1..=degree).map(move |step| (((target + step) % nodes) as u32, target as u32));
    (nodes, (0..nodes).flat_map(into).collect())
}

/// Node 0 is the hub.
pub fn star(leaves: usize) -> (usize, EdgeList) {
    let inward = (1..=leaves as u32).map(|leaf| (leaf, 0));
    (leaves + 1, symmetrized(inward))
}

/// A chain of 25 atoms that closes three rings of six.
pub fn molecule() -> (usize, EdgeList) {
    let chain = (0..24).map(|atom| (atom, atom + 1));
    (25, symmetrized(chain.chain([(0, 5), (9, 14), (18, 23)])))
}

/// The node count and the edges of one of the small graphs.
pub fn small_graph(number: usize) -> (usize, EdgeList) {
    let nodes = (75.0 + 51.0 * draw(4, number)) as usize;
    let present = (0..nodes * nodes).filter(|&pair| draw(1000 + number as u64, pair) < 0.5);
    (nodes, present.map(|pair| ((pair / nodes) as u32, (pair % nodes) as u32)).collect())
}

/// The edges of several graphs as those of one.
pub fn joined<'a>(graphs: impl IntoIterator<Item = &'a (usize, EdgeList)>) -> (usize, EdgeList) {
    let (mut total, mut all) = (0, Vec::new());
    for (nodes, edges) in graphs {
        all.extend(edges.iter().map(|&(source, target)| (source + total as u32, target + total as u32)));
        total += nodes;
    }
    (total, all)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values that `peer/pyg_bench.py` prints.
    #[test]
    fn checksums_match_the_peer() {
        assert_eq!(checksum(CORA_SIZE.edges()), "4bba403aa909827e");
        assert_eq!(checksum(ARXIV.edges()), "ad16b7c7e7919cbb");
        for (typed, expected) in [(RGCN_MANY, "14fc06ca9595c843"), (RGAT, "2b0ada0283898d03")] {
            assert_eq!(typed_checksum(typed.graph.edges(), typed.types(typed.graph.drawn)), expected);
        }
        assert_eq!(checksum(joined(&(0..100).map(small_graph).collect::<Vec<_>>()).1), "b7c7314e92cf44f1");
    }

    /// The values of `peer/pyg_further.py`.
    #[test]
    fn further_checksums_match_the_peer() {
        assert_eq!(checksum(star(50_000).1), "8bb30ea19e8cfb61");
        assert_eq!(checksum(molecule().1), "dbf89ba82ace6ce8");
        assert_eq!(checksum(ARXIV.shrunk(400).edges()), "7b232c152144d2e4");
    }
}
