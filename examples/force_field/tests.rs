use std::path::Path;

use burn_gnn::data::read_xyz;

use super::*;

/// Pairs of atoms on a spring of 1 Å and 20 eV/Å².
fn springs(path: &Path, count: usize) {
    let pair = |number: usize| {
        let stretch = 0.3 * (number as f64 / count as f64 - 0.5);
        let positions = vec![[0.0; 3], [0.0, 0.0, 1.0 + stretch]];
        let mut pair = Structure::new(vec!["O".parse().unwrap(), "H".parse().unwrap()], positions);
        pair.energy = Some(-2000.0 + 10.0 * stretch * stretch);
        pair.forces = Some(vec![[0.0, 0.0, 20.0 * stretch], [0.0, 0.0, -20.0 * stretch]]);
        pair
    };
    write_xyz(path, &Vec::from_iter((0..count).map(pair))).unwrap();
}

#[test]
fn a_trained_model_is_saved_predicts_and_conserves_energy() {
    let folder = tempfile::tempdir().unwrap();
    let run_with = |flags: &str| {
        let in_folder = |word: &str| {
            if word.contains(".xyz") || word.ends_with(".bpk") { folder.path().join(word) } else { word.into() }
        };
        run(&Args::parse_from(["force_field"].into_iter().chain(flags.split(' ')).map(in_folder)))
    };
    springs(&folder.path().join("train.xyz"), 20);
    springs(&folder.path().join("test.xyz.gz"), 7);
    let training = "--train train.xyz --test test.xyz.gz --width 8 --depth 1 --epochs 40 --learning-rate 0.02";
    let trained = run_with(&format!("{training} --save model.bpk")).unwrap();
    // The forces have a root mean square of 1 eV/Å.
    assert!(trained.get("test_force_rmse").unwrap() < 0.15, "{trained:?}");

    let using = "--load model.bpk --test test.xyz.gz --predictions out.xyz --dynamics 100 --time-step 0.1";
    let loaded = run_with(&format!("{using} --trajectory run.xyz")).unwrap();
    assert_eq!(loaded.get("test_force_rmse"), trained.get("test_force_rmse"));
    let [drift, range] =
        ["energy_drift", "potential_range"].map(|name| loaded.get(&format!("dynamics_{name}")).unwrap());
    assert!(range > 0.05 && drift < 0.01 * range, "{loaded:?}");
    let frames = |name: &str| read_xyz(folder.path().join(name)).unwrap().len();
    assert_eq!((frames("out.xyz"), frames("run.xyz")), (7, 11));

    let refused = run_with("--load model.bpk --test test.xyz.gz --predictions test.xyz.gz").unwrap_err();
    assert!(refused.to_string().contains("an input"), "{refused}");
}
