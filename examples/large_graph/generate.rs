//! Generates a graph with communities, and writes it as the kind of files that a user would have.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

pub const CLASSES: usize = 16;
/// The fraction of edges that are made to stay within a class.
const LOYALTY: f64 = 0.8;
/// The amount that a node's class adds to some of its features, on top of noise from -1 to 1. The signal is weak enough
/// that a model needs the neighbours to classify a node well.
const SIGNAL: f32 = 0.3;

pub struct Sizes {
    pub nodes: usize,
    pub edges: usize,
    pub features: usize,
}

/// Writes `edges.csv`, `labels.csv` and `features.npy`.
pub fn write(folder: &Path, sizes: &Sizes, seed: u64) -> io::Result<()> {
    let (nodes, width) = (sizes.nodes, sizes.features);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let create = |name| File::create(folder.join(name)).map(BufWriter::new);

    let mut file = create("edges.csv")?;
    writeln!(file, "source,target")?;
    for _ in 0..sizes.edges {
        let target = random.random_range(0..nodes);
        // Nodes with low ids have the highest out-degrees.
        let mut source = (random.random::<f64>().powi(2) * nodes as f64) as usize;
        let alike = source - source % CLASSES + target % CLASSES;
        if random.random_bool(LOYALTY) && alike < nodes {
            source = alike;
        }
        writeln!(file, "{source},{target}")?;
    }
    file.flush()?;

    let mut file = create("labels.csv")?;
    writeln!(file, "id,class")?;
    (0..nodes).try_for_each(|node| writeln!(file, "{node},{}", node % CLASSES))?;
    file.flush()?;

    let mut file = create("features.npy")?;
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({nodes}, {width})}}");
    file.write_all(b"\x93NUMPY\x01\x00\x76\x00")?;
    writeln!(file, "{header:117}")?;
    for node in 0..nodes {
        for column in 0..width {
            let signal = SIGNAL * f32::from(column % CLASSES == node % CLASSES);
            file.write_all(&(2.0 * random.random::<f32>() - 1.0 + signal).to_le_bytes())?;
        }
    }
    file.flush()
}
