//! Trains a force field on the energies, forces and stresses of an extended XYZ file, and can run molecular dynamics
//! with it.
//!
//! ```sh
//! cargo run --release --example force_field -- --train train.xyz --test test.xyz --save model.bpk
//! cargo run --release --example force_field -- --load model.bpk --test new.xyz --predictions predicted.xyz
//! cargo run --release --example force_field -- --load model.bpk --test start.xyz --dynamics 2000 --trajectory run.xyz
//! ```

mod dynamics;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, process::ExitCode};

use burn::{
    grad_clipping::GradientClippingConfig,
    optim::lr_scheduler::{
        cosine::CosineAnnealingLrSchedulerConfig, linear::LinearLrSchedulerConfig,
        module_lr_scheduler::ModuleLrScheduler, sequential::SequentialLrSchedulerConfig,
    },
    prelude::*,
};
use burn_gnn::{
    atoms::*,
    data::{XyzReader, write_xyz},
    memory::TensorAllocator,
    prelude::*,
};
use burn_gnn_examples::{DeviceName, Failure, LimitFlag, Report, exit_code, expect_separate_files};
use clap::{Parser, ValueEnum};
use dynamics::DynamicsFlags;

#[global_allocator]
static ALLOCATOR: TensorAllocator = TensorAllocator::new();

const METRICS: [Metric; 6] =
    [Metric::EnergyMae, Metric::EnergyRmse, Metric::StressMae, Metric::StressRmse, Metric::ForceMae, Metric::ForceRmse];

/// Trains a force field on extended XYZ files, in ångströms and electronvolts. Reports the errors of the energy per atom
/// in eV, of the forces in eV/Å, and of the stress in eV/Å³.
#[derive(Parser)]
struct Args {
    /// The structures to train on
    #[arg(long, value_name = "FILE", required_unless_present = "load")]
    train: Option<PathBuf>,
    /// The structures to test on, to predict, and to start the dynamics from
    #[arg(long, value_name = "FILE", required_unless_present = "train")]
    test: Option<PathBuf>,
    /// The share of the training structures that selects the best epoch
    #[arg(long, value_name = "SHARE", default_value_t = 0.05)]
    valid: f64,
    /// The key of the energy in the files, if it is not `energy`
    #[arg(long, value_name = "NAME")]
    energy_key: Option<String>,
    /// The column of the forces in the files, if it is not `forces`
    #[arg(long, value_name = "NAME")]
    forces_key: Option<String>,
    /// The key of the stress or the virial in the files, if it is neither `stress` nor `virial`
    #[arg(long, value_name = "NAME")]
    stress_key: Option<String>,
    #[command(flatten)]
    model: ModelFlags,
    /// The number of passes over the training structures
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    epochs: u32,
    /// The number of structures in a mini-batch
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    batch_size: u32,
    /// The highest learning rate, which is reached after one epoch and then decays with cosine annealing
    #[arg(long, value_name = "RATE", default_value_t = 0.005, value_parser = positive)]
    learning_rate: f64,
    /// The random seed for the weights, the split, the order of the structures and the initial velocities
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The device to train on
    #[arg(long, value_enum, default_value_t = DeviceName::Cpu)]
    device: DeviceName,
    #[command(flatten)]
    limit: LimitFlag,
    /// Save a checkpoint in this folder after each epoch, and resume from it if there is one
    #[arg(long, value_name = "FOLDER", requires = "train")]
    checkpoints: Option<PathBuf>,
    /// Save the best model to this file, together with its reference energies
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Load a model that --save wrote. With --train, it is fine-tuned
    #[arg(long, value_name = "FILE", conflicts_with = "ModelFlags")]
    load: Option<PathBuf>,
    /// Write the test structures, with their predicted energies, forces and stresses, to this XYZ file
    #[arg(long, value_name = "FILE", requires = "test")]
    predictions: Option<PathBuf>,
    #[command(flatten)]
    dynamics: DynamicsFlags,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct ModelFlags {
    /// The kind of layer
    #[arg(long, value_enum, default_value_t = Model::Painn)]
    model: Model,
    /// The distance in Å within which atoms interact directly
    #[arg(long, value_name = "DISTANCE", default_value_t = 5.0, value_parser = positive)]
    cutoff: f64,
    /// The number of features of each atom
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    width: u16,
    /// The number of layers
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    depth: u8,
}

#[derive(Clone, Copy, ValueEnum)]
enum Model {
    Painn,
    Schnet,
    Egnn,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&value: &f64| value > 0.0 && value.is_finite())
        .ok_or("expected a positive number")
}

impl ModelFlags {
    fn init(&self, device: &Device) -> ForceField {
        let architecture = match self.model {
            Model::Painn => Architecture::Painn,
            Model::Schnet => Architecture::SchNet,
            Model::Egnn => Architecture::Egnn,
        };
        let config = ForceFieldConfig::new().with_architecture(architecture).with_cutoff(self.cutoff);
        config.with_width(self.width.into()).with_depth(self.depth.into()).init(device)
    }
}

impl Args {
    fn read(&self, path: Option<&PathBuf>) -> Result<Vec<Structure>, Failure> {
        let reader = self.energy_key.iter().fold(XyzReader::new(), XyzReader::with_energy_key);
        let reader = self.forces_key.iter().fold(reader, XyzReader::with_forces_key);
        let reader = self.stress_key.iter().fold(reader, XyzReader::with_stress_key);
        Ok(path.map(|path| reader.read(path)).transpose()?.unwrap_or_default())
    }

    fn task(&self, dataset: StructureDataset, device: &Device) -> ForceTask {
        let task = ForceTask::new(dataset, device).with_epochs(self.epochs as usize).with_seed(self.seed);
        let task = task.with_batch_size(self.batch_size as usize);
        let task = self.limit.memory_limit.into_iter().fold(task, ForceTask::with_memory_limit);
        self.checkpoints.iter().fold(task, ForceTask::with_checkpoints)
    }

    /// A linear warm-up over the first epoch, and then cosine annealing.
    fn schedule(&self, structures: usize) -> Result<ModuleLrScheduler, Failure> {
        let (rate, steps) = (self.learning_rate, structures.div_ceil(self.batch_size as usize));
        let warm_up = LinearLrSchedulerConfig::new(rate / 100.0, rate, steps);
        let decay = CosineAnnealingLrSchedulerConfig::new(rate, (steps * (self.epochs as usize - 1)).max(1));
        Ok(SequentialLrSchedulerConfig::new(vec![warm_up.into(), decay.into()], vec![steps]).init()?)
    }
}

/// The training structures are split at random, and the test structures follow them.
fn dataset(train: &[Structure], test: &[Structure], args: &Args) -> Result<StructureDataset, Failure> {
    let mut all = StructureDataset::new([train, test].concat())?;
    if !train.is_empty() {
        let training = StructureDataset::new(train)?.with_random_split(args.valid, 0.0, args.seed)?;
        for split in [Split::Train, Split::Valid] {
            all = all.with_split(split, training.split(split))?;
        }
    }
    Ok(all.with_split(Split::Test, train.len()..train.len() + test.len())?)
}

fn run(args: &Args) -> Result<Report, Failure> {
    let inputs = Vec::from_iter([&args.train, &args.test, &args.load].into_iter().flatten());
    let outputs = Vec::from_iter([&args.save, &args.predictions, &args.dynamics.trajectory].into_iter().flatten());
    expect_separate_files(&inputs, &outputs)?;
    let device = args.device.open()?.autodiff();
    device.seed(args.seed);
    let (train, test) = (args.read(args.train.as_ref())?, args.read(args.test.as_ref())?);

    let mut dataset = dataset(&train, &test, args)?;
    let mut model = match &args.load {
        Some(path) => {
            let loaded = ModelFile::read(path)?.load_force_field(&device)?;
            dataset = dataset.with_energy_scale(loaded.energy_scale().clone());
            loaded.model().clone()
        }
        None => args.model.init(&device),
    };
    // An element that only the test structures have must not end the run after its training.
    for (number, structure) in test.iter().enumerate() {
        let reference = dataset.energy_scale()?.reference_of(structure);
        reference.map_err(|cause| format!("test structure {number}, counted from 0: {cause}"))?;
    }
    let task = args.task(dataset, &device);
    if !train.is_empty() {
        let optimizer = FusedAdamConfig::new().with_grad_clipping(Some(GradientClippingConfig::Norm(1.0))).init();
        model = task.fit(model, optimizer, args.schedule(task.dataset().split(Split::Train).len())?)?;
    }

    let potential = task.potential(&model)?;
    if let Some(path) = &args.save {
        potential.save(path)?;
    }
    if let Some(path) = &args.predictions {
        write_xyz(path, &potential.predict(&test)?)?;
    }
    let report = Report::of(&METRICS, |split| task.evaluate(&model, split))?;
    let start = test.first().or(train.first()).expect("a file has a frame");
    args.dynamics.run(&potential, start, args.seed, report)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(run(&args).map(|report| report.print(args.json)))
}
