//! Force fields, against PyTorch's double backward.

use burn::{
    module::{ModuleMapper, Param},
    optim::GradientsParams,
    prelude::*,
};
use burn_gnn::{
    atoms::*,
    data::StructureSampler,
    prelude::*,
    train::{Loader, Supervised, burn_train::TrainStep},
};
use burn_gnn_tests::values;

use super::Case;

fn structure(case: &Case, number: u64) -> Structure {
    let name = |part: &str| format!("in.{number}.{part}");
    let rows = |part: &str| case.has(&name(part)).then(|| case.numbers(&name(part)).as_chunks::<3>().0.to_vec());
    let matrix = |part: &str| rows(part).map(|rows| [rows[0], rows[1], rows[2]]);
    let elements = case.ids(&name("z")).into_iter().map(|number| Element::try_from(number as u8).unwrap());
    let mut structure = Structure::new(elements.collect(), rows("pos").unwrap());
    if let Some(lattice) = matrix("cell") {
        structure = structure.with_cell(lattice, [true; 3]);
    }
    structure.energy = case.has(&name("energy")).then(|| case.numbers(&name("energy"))[0]);
    (structure.forces, structure.stress) = (rows("forces"), matrix("stress"));
    structure
}

pub fn force_field(case: &Case) {
    let config: ForceFieldConfig = serde_json::from_value(case.config.clone()).unwrap();
    let model = case.load(config.init(&case.device));
    let structures =
        Vec::from_iter((0..case.call["structures"].as_u64().unwrap()).map(|number| structure(case, number)));
    let scale = EnergyScale::new(["H", "C", "O"].map(|symbol| (symbol.parse().unwrap(), 0.0)), 1.0).unwrap();

    let predicted = Potential::new(&model, scale.clone(), &case.device).predict(&structures).unwrap();
    for (number, predicted) in predicted.iter().enumerate() {
        case.compare(&format!("out.{number}.energy"), predicted.energy.as_slice());
        case.compare(&format!("out.{number}.forces"), predicted.forces.as_ref().unwrap().as_flattened());
        assert_eq!(predicted.stress.is_some(), case.has(&format!("out.{number}.stress")));
        predicted
            .stress
            .inspect(|stress| case.compare(&format!("out.{number}.stress"), stress.as_flattened()));
    }

    let dataset = StructureDataset::new(structures).unwrap().with_energy_scale(scale);
    let dataset = dataset.with_split(Split::Train, 0..predicted.len()).unwrap();
    let loader = Loader::new(StructureSampler::new(&dataset, Split::Train, config.cutoff).unwrap(), &case.device);
    let step = Supervised::new(model.clone())
        .with_force_loss(ForceLoss::new())
        .step(loader.batches().next().unwrap().unwrap());
    case.compare("out", &values(step.item.loss));

    let gradients = StateDict::from_module(&model.map(&mut GradientsInPlace(step.grads))).unwrap();
    let (mut error, mut size) = (0.0, 0.0);
    for key in case.names_under("grad.param.") {
        for (actual, expected) in
            gradients.get(key).unwrap().iter::<f64>().zip(case.numbers(&format!("grad.param.{key}")))
        {
            error += (actual - expected).powi(2);
            size += expected.powi(2);
        }
    }
    let relative = f64::sqrt(error / size);
    println!("the gradient differs by {relative:.1e} of its norm");
    assert!(relative <= 1e-3);
}

/// A parameter that got no gradient becomes zero.
struct GradientsInPlace(GradientsParams);

impl ModuleMapper for GradientsInPlace {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        Param::initialized(param.id, self.0.get(param.id).unwrap_or_else(|| param.val().without_autodiff() * 0.0))
    }
}
