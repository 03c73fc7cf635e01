//! The task: what it learns, saves and refuses.

use std::{fs, path::PathBuf};

use burn::{
    module::ModuleMapper,
    module::Param,
    nn::{Dropout, DropoutConfig, Initializer},
    optim::ModuleOptimizer,
    prelude::*,
};
use burn_gnn::{
    prelude::*,
    train::{MixedPrecision, TaskError},
};
use burn_gnn_tests::devices;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::*;

/// Draws each weight uniformly, within a bound that depends on the shape of its tensor.
///
/// The weights decide how fast a narrow model learns and how far a ReLU's kinks move the gradient. Seeding the device
/// would not fix them, because other tests draw from its generator.
struct FixedWeights(Xoshiro256PlusPlus, fn(&[usize]) -> f32);

impl ModuleMapper for FixedWeights {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let (dims, device) = (param.val().dims(), param.val().device());
        let bound = self.1(&dims);
        let values = Vec::from_iter((0..dims.iter().product()).map(|_| self.0.random_range(-bound..bound)));
        param.map(|_| Tensor::from_data(TensorData::new(values, dims), &device).require_grad())
    }
}

fn seeded_model(architecture: Architecture, seed: u64, device: &Device) -> ForceField {
    let bound = |dims: &[usize]| if dims[0] == Element::BOUND { 1.7 } else { (dims[0] as f32).sqrt().recip() };
    config(architecture)
        .init(device)
        .map(&mut FixedWeights(Xoshiro256PlusPlus::seed_from_u64(seed), bound))
}

/// Molecules and crystals, labelled by another model. Some lack an energy or forces.
fn dataset() -> StructureDataset {
    let device = Device::flex();
    let teacher = Potential::new(&seeded_model(Architecture::SchNet, 0, &device.clone().autodiff()), scale(), &device);
    let structures = Vec::from_iter((0..16).map(|seed| if seed % 2 == 0 { molecule(seed) } else { crystal(seed) }));
    let mut labelled = teacher.predict(&structures).unwrap();
    (labelled[0].energy, labelled[1].forces) = (None, None);
    let dataset = StructureDataset::new(labelled).unwrap();
    dataset.with_split(Split::Train, 0..12).unwrap().with_split(Split::Valid, 12..16).unwrap()
}

fn task(dataset: &StructureDataset, device: &Device, epochs: usize) -> ForceTask {
    ForceTask::new(dataset.clone(), device).with_epochs(epochs).with_progress(false)
}

fn adam() -> ModuleOptimizer {
    FusedAdamConfig::new().init()
}

#[test]
fn each_architecture_passes_the_checks_and_learns() {
    let (dataset, device) = (dataset(), Device::flex().autodiff());
    for architecture in ARCHITECTURES {
        let (task, model) = (task(&dataset, &device, 12), seeded_model(architecture, 1, &device));
        let before = task.evaluate(&model, Split::Train).unwrap().get(Metric::Loss).unwrap();
        let trained = task.fit(model, adam(), 0.01).unwrap();
        let after = task.evaluate(&trained, Split::Train).unwrap().get(Metric::Loss).unwrap();
        assert!(after < 0.7 * before, "{architecture:?}: the loss went from {before} to {after}");
    }
}

#[test]
fn the_metrics_are_those_of_the_predictions_in_the_labels_units() {
    for device in devices() {
        let (dataset, model) = (dataset(), config(Architecture::Painn).init(&device));
        let task = task(&dataset, &device, 1).with_batch_size(5);
        let model = task.fit(model, adam(), 0.01).unwrap();
        let truths = &dataset.structures()[..12];
        let predicted = task.potential(&model).unwrap().predict(truths).unwrap();
        type Label = fn(&Structure) -> Option<Vec<f64>>;
        let parts: [(Label, _, _); 3] = [
            (|structure| Some(vec![structure.energy? / 4.0]), Metric::EnergyMae, Metric::EnergyRmse),
            (|structure| Some(structure.forces.as_ref()?.concat()), Metric::ForceMae, Metric::ForceRmse),
            (|structure| Some(structure.stress?.concat()), Metric::StressMae, Metric::StressRmse),
        ];
        let evaluation = task.evaluate(&model, Split::Train).unwrap();
        for (part, mae, rmse) in parts {
            let pairs = truths
                .iter()
                .zip(&predicted)
                .filter_map(|(truth, predicted)| part(truth).zip(part(predicted)));
            let errors = Vec::from_iter(
                pairs.flat_map(|(truth, predicted)| truth.into_iter().zip(predicted)).map(|(a, b)| a - b),
            );
            let mean = |of: fn(f64) -> f64| errors.iter().copied().map(of).sum::<f64>() / errors.len() as f64;
            let reported = [mae, rmse].map(|metric| evaluation.get(metric).unwrap());
            assert_near(&reported, &[mean(f64::abs), mean(|error| error * error).sqrt()], 1e-3);
        }
    }
}

#[test]
fn a_resumed_run_equals_an_uninterrupted_one() {
    let (dataset, device, folder) = (dataset(), Device::flex().autodiff(), tempfile::tempdir().unwrap());
    let model = config(Architecture::Painn).init(&device).valid();
    let run = |task: ForceTask| task.run(model.clone(), adam(), 0.01);
    let kept = |epochs| task(&dataset, &device, epochs).with_checkpoints(folder.path());
    let whole = run(task(&dataset, &device, 2)).unwrap();
    run(kept(1)).unwrap();
    let resumed = run(kept(2)).unwrap();
    assert_eq!(resumed.resumed_from, Some(1));
    assert_near(&[resumed.history[1].loss], &[whole.history[1].loss], 1e-6);
    let error = run(kept(3).with_force_loss(ForceLoss::new().with_stress(0.0))).unwrap_err();
    assert!(error.to_string().contains("weights of the loss"), "{error}");
}

#[test]
fn a_saved_potential_predicts_the_same() {
    let (device, folder) = (Device::flex(), tempfile::tempdir().unwrap());
    let path = folder.path().join("model.bpk");
    for architecture in ARCHITECTURES {
        let potential = Potential::new(&config(architecture).init(&device), scale(), &device);
        potential.save(&path).unwrap();
        let file = ModelFile::read(&path).unwrap();
        let expected = potential.predict(&[crystal(0)]).unwrap();
        assert_eq!(file.load_force_field(&device).unwrap().predict(&[crystal(0)]).unwrap(), expected);

        let error = file
            .load_potential(config(architecture).with_cutoff(4.0).init(&device), &device)
            .unwrap_err();
        assert!(error.to_string().contains("the cutoff is 3.5"), "{error}");
        assert!(file.load_stack(&device).unwrap_err().to_string().contains("`load_force_field`"));
    }
}

fn fixture(architecture: Architecture, extension: &str) -> PathBuf {
    burn_gnn_tests::fixture(&format!("potential_1/{architecture:?}.{extension}").to_lowercase())
}

#[test]
#[ignore = "writes the fixture of a new version of the format"]
fn write_potentials_of_this_version() {
    let device = Device::flex();
    fs::create_dir(fixture(Architecture::Painn, "bpk").parent().unwrap()).expect("a version's fixture is written once");
    for architecture in ARCHITECTURES {
        let potential = Potential::new(&config(architecture).init(&device), scale(), &device);
        potential.save(fixture(architecture, "bpk")).unwrap();
        let expected = labels(&potential.predict(&[tetrahedral_crystal()]).unwrap()[0]);
        fs::write(fixture(architecture, "json"), serde_json::to_vec(&expected).unwrap()).unwrap();
    }
}

/// Not random, since a generator's numbers may change with its version.
fn tetrahedral_crystal() -> Structure {
    let positions = vec![[0.1, 0.0, -0.1], [1.0, 1.2, 0.0], [0.9, 0.0, 1.0], [0.0, 1.0, 1.1]];
    Structure::new(crystal(0).elements, positions).with_cell(LATTICE, [true; 3])
}

#[test]
fn the_potentials_of_format_version_1_predict_as_they_did() {
    for architecture in ARCHITECTURES {
        let potential = ModelFile::read(fixture(architecture, "bpk"))
            .unwrap()
            .load_force_field(&Device::flex())
            .unwrap();
        let expected: [Vec<f64>; 3] =
            serde_json::from_slice(&fs::read(fixture(architecture, "json")).unwrap()).unwrap();
        for (actual, expected) in labels(&potential.predict(&[tetrahedral_crystal()]).unwrap()[0]).iter().zip(expected)
        {
            assert_near(actual, &expected, 1e-4);
        }
    }
}

/// A user's model, with the ways in which it can go wrong.
#[derive(Module, Debug)]
struct Own {
    embedding: Param<Tensor<2>>,
    radial: Mlp,
    readout: Mlp,
    stock_dropout: Dropout,
    fades: bool,
    averages: bool,
    detaches: bool,
}

impl Own {
    fn new(activation: Activation, dropout: f64, device: &Device) -> Self {
        let network = |widths: [usize; 3]| {
            MlpConfig::new(widths.into())
                .with_activation(activation)
                .with_dropout(dropout)
                .init(device)
        };
        Self {
            embedding: Initializer::Normal { mean: 0.0, std: 1.0 }.init([Element::BOUND, 32], device),
            radial: network([1, 32, 32]),
            readout: network([32, 32, 1]),
            stock_dropout: DropoutConfig::new(0.0).init(),
            fades: true,
            averages: false,
            detaches: false,
        }
        .seeded(0)
    }

    fn seeded(self, seed: u64) -> Self {
        let bound = |dims: &[usize]| if matches!(dims, [32, _]) { 0.2 } else { 1.0 };
        self.map(&mut FixedWeights(Xoshiro256PlusPlus::seed_from_u64(seed), bound))
    }
}

impl GraphModel for Own {
    type Output = Tensor<2>;

    fn forward_batch(&self, batch: &Batch) -> Tensor<2> {
        let atoms = Atoms::of(batch);
        let distances = if self.detaches { atoms.distances().detach() } else { atoms.distances() };
        let mut edges = atoms.graph.with_features(distances);
        if self.fades {
            edges = edges.weighted(atoms.envelope(self.cutoff()));
        }
        let reduce = if self.averages { Reduce::Mean } else { Reduce::Sum };
        let x = ops::gather(self.embedding.val(), &atoms.elements);
        let sums = edges.propagate(&self.radial, x, reduce, |radial, e| e.source() * radial.forward(e.features()));
        self.readout.forward(self.stock_dropout.forward(sums))
    }
}

impl ForceModel for Own {
    fn cutoff(&self) -> f64 {
        3.5
    }
}

#[test]
fn a_model_that_is_not_smooth_is_refused() {
    let (dataset, device) = (dataset(), &Device::flex().autodiff());
    let smooth = || Own::new(Activation::Silu, 0.0, device);
    let fit = |model: Own| task(&dataset, device, 1).fit(model, adam(), 0.01);
    fit(smooth()).unwrap();
    // All passes of a step share this crate's dropout masks.
    fit(Own::new(Activation::Gelu, 0.3, device)).unwrap();
    for (model, cause) in [
        (Own::new(Activation::Relu, 0.0, device), "ReLU"),
        (Own { stock_dropout: DropoutConfig::new(0.1).init(), ..smooth() }, "`Dropout`"),
        (Own { fades: false, ..smooth() }, "crosses the cutoff"),
        (Own { averages: true, ..smooth() }, "crosses the cutoff"),
        (Own { detaches: true, ..smooth() }, "without detaching"),
    ] {
        let error = fit(model).map(drop).expect_err(cause);
        assert!(matches!(error, TaskError::NotSmooth(_)) && error.to_string().contains(cause), "{error}");
    }
}

/// With a few weights, the kinks change the gradient by less than the check tolerates.
#[test]
fn nearly_all_relu_networks_are_refused() {
    let (dataset, device) = (dataset(), &Device::flex().autodiff());
    let is_accepted = |&seed: &u64| {
        let model = Own::new(Activation::Relu, 0.0, device).seeded(seed);
        task(&dataset, device, 1).fit(model, adam(), 0.01).is_ok()
    };
    let accepted = Vec::from_iter((0..50).filter(is_accepted));
    assert!(accepted.len() <= 1, "the seeds {accepted:?} were accepted");
}

#[test]
fn settings_that_do_not_apply_are_refused() {
    let (dataset, device) = (dataset(), Device::flex().autodiff());
    let task = || task(&dataset, &device, 1);
    for task in [task().with_mixed_precision(MixedPrecision::bf16()), task().with_loss(|outputs, _| outputs.sum())] {
        let error = task.fit(config(Architecture::Painn).init(&device), adam(), 0.01).unwrap_err();
        assert!(error.to_string().starts_with("a `ForceTask` cannot use"), "{error}");
    }
}

/// Data sets often list isolated atoms, which make batches without edges.
#[test]
fn isolated_atoms_train_on_their_energies() {
    let atom = |(symbol, energy): (&str, f64)| {
        let mut atom = Structure::new(vec![symbol.parse().unwrap()], vec![[0.0; 3]]);
        (atom.energy, atom.forces) = (Some(energy), Some(vec![[0.0; 3]]));
        atom
    };
    let dataset = StructureDataset::new([("H", -13.6), ("O", -2043.2)].map(atom)).unwrap();
    let (dataset, device) = (dataset.with_split(Split::Train, 0..2).unwrap(), Device::flex().autodiff());
    for architecture in ARCHITECTURES {
        let run = task(&dataset, &device, 30)
            .run(config(architecture).init(&device), adam(), 0.003)
            .unwrap();
        assert!(run.history[29].loss < run.history[0].loss, "{:?}", run.history);
    }
}
