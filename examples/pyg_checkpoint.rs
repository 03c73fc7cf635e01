//! Loads a GAT that PyTorch Geometric (PyG) trained on Cora, or trains a GAT for PyG to load.
//!
//! ```sh
//! python examples/pyg_checkpoint.py --data cora --save gat.pt --classes pyg.txt
//! cargo run --release --example pyg_checkpoint -- --data cora --load gat.pt --classes burn.txt
//! cmp pyg.txt burn.txt
//! ```
//!
//! For the other direction, pass `--save gat.safetensors` to this example, and `--load` that file in the Python script.

use std::{path::PathBuf, process::ExitCode};

use burn::prelude::*;
use burn_gnn::{
    data::{Contents, read},
    prelude::*,
};
use burn_gnn_examples::{DeviceName, Failure, exit_code};
use clap::Parser;

/// Exchanges a trained GAT with PyTorch Geometric.
#[derive(Parser)]
#[command(group = clap::ArgGroup::new("model").required(true))]
pub struct Args {
    /// A node classification data set, such as a folder with the files ind.cora.*
    #[arg(long, value_name = "PATH")]
    data: PathBuf,
    /// Load this PyTorch state dict, a .pt or .safetensors file, and predict with it
    #[arg(long, value_name = "FILE", group = "model")]
    load: Option<PathBuf>,
    /// Train the model, and write its state dict to this .safetensors file
    #[arg(long, value_name = "FILE", group = "model")]
    save: Option<PathBuf>,
    /// Write each node's predicted class to this file, one per line
    #[arg(long, value_name = "FILE")]
    classes: PathBuf,
    /// The device to run on
    #[arg(long, value_enum, default_value_t = DeviceName::Cpu)]
    device: DeviceName,
}

/// The fields have the names of the Python model's attributes.
#[derive(Module, Debug)]
struct Net {
    dropout: Epilogue,
    conv1: Gat,
    conv2: Gat,
}

impl Net {
    fn new(features: usize, classes: usize, device: &Device) -> Self {
        let conv1 = GatConfig::new(features, 8).with_heads(8).with_attention_dropout(0.6);
        Self {
            dropout: EpilogueConfig::new().with_dropout(0.6).init(),
            conv1: conv1.with_activation(Activation::Elu(1.0)).with_dropout(0.6).init(device),
            conv2: GatConfig::new(64, classes).with_attention_dropout(0.6).init(device),
        }
    }
}

impl GraphLayer for Net {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges = edges.into();
        self.conv2.forward(self.conv1.forward(self.dropout.forward(x), &edges), &edges)
    }
}

/// Runs the example, and returns the test accuracy.
pub fn run(args: &Args) -> Result<f64, Failure> {
    let device = args.device.open()?.autodiff();
    device.seed(0);
    let (_, Contents::Nodes(dataset)) = read(&args.data)? else {
        return Err("this data has no node labels".into());
    };
    let classes = dataset.labels().num_outputs();
    let mut model = Net::new(dataset.input_width(), classes, &device);
    let task = NodeTask::new(dataset, &device).with_epochs(100);
    if let Some(path) = &args.load {
        StateDict::read(path)?.load_into(&mut model)?;
    }
    if let Some(path) = &args.save {
        let adam = FusedAdamConfig::new().with_weight_decay(5e-4);
        model = task.fit(model, adam.init(), 0.005)?;
        StateDict::from_module(&model)?.write(path)?;
    }
    let best = |scores: &[f32]| (0..classes).max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
    let lines: String = task
        .predict(&model)?
        .to_floats()
        .chunks(classes)
        .filter_map(best)
        .map(|class| format!("{class}\n"))
        .collect();
    burn_gnn::data::write_file(&args.classes, |file| file.write_all(lines.as_bytes()))?;
    Ok(task.evaluate(&model, Split::Test)?.get(Metric::Accuracy)?)
}

fn main() -> ExitCode {
    exit_code(run(&Args::parse()).map(|accuracy| println!("test accuracy {accuracy:.3}")))
}
