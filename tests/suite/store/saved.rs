//! Burn's own files, from this build and from the first release.

use std::{collections::BTreeMap, fs};

use burn::{
    module::{ModuleVisitor, Param},
    prelude::*,
};
use burn_gnn::prelude::*;
use burn_gnn_tests::{
    assert_close,
    catalog::{Entry, Subject, composed_layers, fused_layers},
    devices, fixture, scattered, values,
};

use super::{graph, snapshot};

const WIDTH: usize = 2;

/// Every module with parameters that the catalogue lacks.
#[derive(Module, Debug)]
struct Others {
    hetero: Hetero<Sage>,
    hgt: Hgt,
    mesh: MeshBlock,
    trilinear: Trilinear,
    codes: CodeEncoder,
    table: EmbeddingTable,
    dist_mult: DistMult,
    decoder: MlpDecoder,
}

impl Others {
    fn new(device: &Device) -> Self {
        let relation = ("a", "to", "a");
        Self {
            hetero: HeteroConfig::new().init([(relation, SageConfig::new(WIDTH, WIDTH).init(device))]),
            hgt: HgtConfig::new(vec![("a".into(), WIDTH)], vec![relation.into()], WIDTH).init(device),
            mesh: MeshBlockConfig::new(WIDTH, WIDTH).init(device),
            trilinear: TrilinearConfig::new(WIDTH).init(device),
            codes: CodeEncoderConfig::new(vec![2, 3], WIDTH).init(device),
            table: EmbeddingTableConfig::new(3, WIDTH).init(device),
            dist_mult: DistMultConfig::new(WIDTH, 2).init(device),
            decoder: MlpDecoderConfig::new(WIDTH, WIDTH).init(device),
        }
    }
}

/// The sum of each tensor, in visiting order.
#[derive(Default)]
struct Sums(Vec<f64>);

impl ModuleVisitor for Sums {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.0.push(values(param.val()).iter().sum());
    }
}

fn sums(module: &impl Module) -> Vec<f64> {
    let mut sums = Sums::default();
    module.visit(&mut sums);
    sums.0
}

/// By name.
fn catalog(device: &Device) -> Vec<Entry> {
    let mut all = [fused_layers(WIDTH, device), composed_layers(WIDTH, device)].concat();
    all.sort_by_key(|entry| entry.0);
    all
}

fn predict((_, layer, reads): &Entry, device: &Device) -> Tensor<2> {
    let fixed = |rows, width| {
        Tensor::from_data(TensorData::new(scattered(rows, width).to_floats().to_vec(), [rows, width]), device)
    };
    layer.forward(fixed(5, WIDTH), reads.edges(&graph(device), None, fixed(9, reads.width()).abs()))
}

/// After a pass in training, so that running statistics have left their start.
fn trained(device: &Device) -> Vec<Entry> {
    let train = |entry: Entry| {
        predict(&entry, device);
        (entry.0, entry.1.valid(), entry.2)
    };
    catalog(device).into_iter().map(train).collect()
}

#[test]
fn every_layer_reloads_bit_for_bit_from_both_formats() {
    let folder = tempfile::tempdir().unwrap();
    let (own, pyg) = (folder.path().join("model.bpk"), folder.path().join("model.safetensors"));
    for device in &devices() {
        let plain = &device.clone().without_autodiff();
        for ((saved, first), mut second) in trained(device).into_iter().zip(catalog(plain)).zip(catalog(plain)) {
            saved.1.clone().save_file(&own).unwrap();
            StateDict::from_module(&saved.1).unwrap().write(&pyg).unwrap();
            StateDict::read(&pyg).unwrap().load_into(&mut second.1).unwrap();
            for loaded in [(first.0, first.1.load_file(&own), first.2), second] {
                assert_eq!(snapshot(&loaded.1), snapshot(&saved.1), "{}", saved.0);
                assert_eq!(sums(&loaded.1), sums(&saved.1), "{}", saved.0);
                if *plain == Device::flex() {
                    assert_eq!(values(predict(&loaded, plain)), values(predict(&saved, plain)), "{}", saved.0);
                }
            }
        }
    }
}

type Expected = (BTreeMap<String, Vec<f64>>, Vec<f64>);

#[test]
fn models_saved_by_release_0_1_still_open() {
    let device = &Device::flex();
    let (outputs, of_others): Expected =
        serde_json::from_slice(&fs::read(fixture("release_0_1.json")).unwrap()).unwrap();
    let entries: Vec<_> = catalog(device).into_iter().filter(|entry| outputs.contains_key(entry.0)).collect();
    assert_eq!(entries.len(), outputs.len());
    let layers: Vec<Subject> = entries.iter().map(|entry| entry.1.clone()).collect();
    let (layers, others) = (layers, Others::new(device)).load_file(fixture("release_0_1.bpk"));
    for (layer, (name, _, reads)) in layers.into_iter().zip(entries) {
        println!("{name}");
        assert_close(predict(&(name, layer, reads), device), &outputs[name]);
    }
    assert_close(Tensor::<1>::from_floats(sums(&others).as_slice(), device), &of_others);
}

#[test]
#[ignore = "writes the fixture of a new release into the temporary folder"]
fn write_a_fixture() {
    let (device, folder) = (&Device::flex(), std::env::temp_dir());
    let (entries, others) = (trained(&device.clone().autodiff()), Others::new(device));
    let expected: Expected =
        (entries.iter().map(|entry| (entry.0.into(), values(predict(entry, device)))).collect(), sums(&others));
    fs::write(folder.join("release.json"), serde_json::to_vec(&expected).unwrap()).unwrap();
    let layers: Vec<_> = entries.into_iter().map(|entry| entry.1).collect();
    (layers, others).save_file(folder.join("release.bpk")).unwrap();
}
