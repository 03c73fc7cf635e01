//! What must not change a prediction.

use std::{env, fs, path::Path, process::Command};

use burn::prelude::*;
use burn_gnn::data::{NewRows, Row};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::{
    assert_alike, rows,
    shop::{self, Tables, samplings, users},
};

const USERS: usize = 30;

proptest! {
    #![proptest_config(Config { cases: 4, failure_persistence: None, rng_seed: RngSeed::Fixed(0), ..Config::default() })]

    #[test]
    fn the_order_of_rows_and_of_columns(seed: u64, orders: [u64; 2]) {
        // New data, in which some items of training are absent and some are new.
        let (trained, new) = (Tables::draw(seed, 0, [0, USERS]), Tables::draw(!seed, 5, [5, 40]));
        for neighbors in samplings() {
            let predictor = shop::predictor(&trained, neighbors);
            let [first, second] = orders.map(|order| predictor.on(&new.graph(order, false)).unwrap().nodes(users(5..40)).unwrap());
            assert_alike(&first, &second);
        }
    }

    #[test]
    fn rows_outside_the_neighbourhood_and_other_requests(seed: u64, order: u64) {
        let tables = Tables::draw(seed, 0, [0, USERS]);
        let more = tables.clone().joined(&Tables::draw(!seed, 100, [100, 160]));
        for neighbors in samplings() {
            let predictor = shop::predictor(&tables, neighbors);
            let [alone, among_more] = [&tables, &more].map(|own| predictor.on(&own.graph(order, false)).unwrap());
            assert_alike(&among_more.nodes(users(0..USERS)).unwrap(), &alone.nodes(users(0..USERS)).unwrap());
            let among_all = rows(&alone.nodes(users(0..USERS)).unwrap());
            let asked_alone = rows(&alone.nodes(["u7"]).unwrap());
            prop_assert!((asked_alone[0].1[0] - among_all[7].1[0]).abs() < 1e-2);
        }
    }

    #[test]
    fn whether_rows_are_loaded_or_new(seed: u64, order: u64) {
        // The loaded graph lacks some items of training, which new rows may bring back.
        let (trained, loaded) = (Tables::draw(seed, 0, [0, 45]), Tables::draw(seed ^ 1, 0, [0, USERS]));
        let new = Tables::draw(!seed, 0, [USERS, 60]);
        for neighbors in samplings() {
            let predictor = shop::predictor(&trained, neighbors);
            let served = predictor.on(&loaded.graph(order, false)).unwrap().with_rows(new.as_new_rows());
            let reloaded = predictor.on(&loaded.clone().joined(&new).graph(order, false)).unwrap();
            for asked in [users(USERS..USERS + 1), users(3..4), users(0..60)] {
                assert_alike(&served.nodes(&asked).unwrap(), &reloaded.nodes(&asked).unwrap());
            }
        }
    }
}

/// The test runs itself again, as the process that loads.
#[test]
fn the_process() {
    const FOLDER: &str = "BURN_GNN_TEST_MODELS";
    let cases = || {
        (0..3)
            .flat_map(|seed| samplings().into_iter().map(move |neighbors| (seed, neighbors)))
            .enumerate()
    };
    let scored = |predictor: &burn_gnn::predict::Predictor<_>, folder: &Path| {
        rows(&predictor.on(&shop::read(folder).unwrap()).unwrap().all_nodes().unwrap())
    };
    if let Some(folder) = env::var_os(FOLDER) {
        let folder = Path::new(&folder);
        let load = |case| shop::load(&folder.join(format!("{case}.bpk")), &Device::flex());
        let found = Vec::from_iter(cases().map(|(case, _)| scored(&load(case), folder)));
        return fs::write(folder.join("found.json"), serde_json::to_vec(&found).unwrap()).unwrap();
    }
    let (folder, mut expected) = (tempfile::tempdir().unwrap(), Vec::new());
    Tables::draw(9, 3, [3, 50]).write(folder.path(), 1, false);
    for (case, (seed, neighbors)) in cases() {
        let predictor = shop::predictor(&Tables::draw(seed, 0, [0, USERS]), neighbors);
        predictor.save(folder.path().join(format!("{case}.bpk"))).unwrap();
        expected.push(scored(&predictor, folder.path()));
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let child = child.args(["--exact", "predicting::invariance::the_process"]).env(FOLDER, folder.path());
    let output = child.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let found: Vec<Vec<(String, Vec<f32>)>> =
        serde_json::from_slice(&fs::read(folder.path().join("found.json")).unwrap()).unwrap();
    assert_eq!(found, expected);
}

#[test]
fn the_thread() {
    let tables = Tables::draw(0, 0, [0, USERS]);
    let scorer = shop::predictor(&tables, None).on(&tables.graph(0, false)).unwrap();
    let score = |user: usize| {
        let rows = Tables::draw(user as u64, 0, [USERS, USERS + 1]).as_new_rows();
        super::rows(&scorer.with_rows(rows).nodes(users(user..USERS + 1)).unwrap())
    };
    let together = std::thread::scope(|scope| {
        [0, 1, 2, 3]
            .map(|user| scope.spawn(move || score(user)))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(together, [0, 1, 2, 3].map(score));
}

#[test]
fn bad_new_rows_are_errors_that_name_the_cause() {
    let tables = Tables::draw(0, 0, [0, USERS]);
    let scorer = shop::predictor(&tables, None).on(&tables.graph(0, false)).unwrap();
    let user = || {
        Row::new()
            .with_number("spent", 1.0)
            .with_text("town", "nowhere")
            .with_text(burn_gnn::data::Role::Times, "2024-03-01")
    };
    let node = |id, row| NewRows::new().with_node("user", id, row);
    for (rows, cause) in [
        (node("new", user()), "the column \"age\" of the `user` nodes is missing"),
        (node("new", user().with_text("age", "old")), "the column \"age\" of the `user` nodes must hold numbers"),
        (
            node("new", user().with_number("age", f64::INFINITY)),
            "the column \"age\" of the `user` nodes must be finite",
        ),
        (node("u1", user()), "there is a `user` node with the id \"u1\" already"),
        (NewRows::new(), "the graph has no `user` node with the id \"new\""),
        (NewRows::new().with_edge("buys", "new", "i1", Row::new()), "give its columns with `with_node`"),
        (NewRows::new().with_edge("buys", "u1", "i1", Row::new()), "`Role::Weights` of the `buys` edges is missing"),
        (NewRows::new().with_edge("sells", "u1", "i1", Row::new()), "there is no relation \"sells\""),
    ] {
        let error = scorer.with_rows(rows).nodes(["new"]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let scores = scorer.with_rows(node("new", user().with_number("age", 30.0))).nodes(["new"]).unwrap();
    assert!(scores.warnings()[0].contains("1, such as \"nowhere\", with a category"), "{scores:?}");
}
