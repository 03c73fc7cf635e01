//! End-to-end tests, which run the task on files.

use std::fs;

use clap::Parser;
use tempfile::TempDir;

use super::run;
use crate::{Failure, Report, options::Options};

const NODES: usize = 60;

/// A folder with a graph in which even nodes are cats and odd nodes are dogs. Each node has an edge to the next of its
/// kind.
struct Pets(TempDir);

impl Pets {
    fn new() -> Self {
        let pets = Self(TempDir::new().unwrap());
        pets.write("edges.csv", "source,target", |node| format!("n{node},n{}", (node + 2) % NODES));
        pets
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn write(&self, name: &str, header: &str, row: impl Fn(usize) -> String) {
        let rows = String::from_iter((0..NODES).map(|node| row(node) + "\n"));
        fs::write(self.path(name), format!("{header}\n{rows}")).unwrap();
    }

    /// Runs the task on a node table that has these columns after `id`.
    fn run(&self, header: &str, row: impl Fn(usize) -> String, flags: &[&str]) -> Result<Report, Failure> {
        self.write("nodes.csv", &format!("id,{header}"), |node| format!("n{node},{}", row(node)));
        let files = ["", "--edges", &self.path("edges.csv"), "--nodes", &self.path("nodes.csv")].map(String::from);
        run(&Options::try_parse_from(files.into_iter().chain(flags.iter().map(|flag| flag.to_string())))?)
    }

    fn train(&self, header: &str, row: impl Fn(usize) -> String, flags: &[&str]) -> Report {
        let model = self.path("model");
        let own = ["--label", "pet", "--epochs", "60", "--save", &model];
        self.run(header, row, &[&own, flags].concat()).unwrap()
    }

    /// Loads the saved model, and returns the report and each node's predicted class.
    fn score(&self, header: &str, row: impl Fn(usize) -> String) -> Result<(Report, Vec<String>), Failure> {
        let flags = ["--load", &self.path("model"), "--predictions", &self.path("out.csv")];
        let report = self.run(header, row, &flags)?;
        let text = fs::read_to_string(self.path("out.csv"))?;
        let class = |node| {
            let row = text.lines().find_map(|line| line.strip_prefix(&format!("n{node},")));
            row.unwrap().split(',').next().unwrap().to_string()
        };
        Ok((report, (0..NODES).map(class).collect()))
    }
}

fn pet(node: usize) -> &'static str {
    ["cat", "dog"][node % 2]
}

fn age(node: usize) -> usize {
    20 + 40 * (node % 2) + node % 5
}

fn truth() -> Vec<&'static str> {
    (0..NODES).map(pet).collect()
}

#[test]
fn numbers_and_classes_keep_the_meaning_that_they_had_in_training() {
    let pets = Pets::new();
    pets.train("age,noise,pet", |node| format!("{},{},{}", age(node), node % 7, pet(node)), &[]);

    let young = |node: usize| format!("{},{}", 20 + node % 5, node % 7);
    let (report, classes) = pets.score("age,noise", young).unwrap();
    assert_eq!((classes, report.get("test_accuracy")), (vec!["cat".to_string(); NODES], None));

    let respelled = |node: usize| format!("{},{},{}", ["cat", "Dog"][node % 2], node % 7, age(node));
    assert_eq!(pets.score("pet,noise,AGE", respelled).unwrap().1, truth());
    let blank = |node| format!("{},{},", age(node), if node == 7 { "" } else { "3" });
    assert_eq!(pets.score("age,noise,pet", blank).unwrap().1, truth());

    let renamed = pets.score("years,noise,pet", |node| format!("{},3,{}", age(node), pet(node)));
    let error = renamed.unwrap_err().to_string();
    assert!(error.starts_with("the column \"age\" of the `node` nodes is missing"), "{error}");

    let other = ["--load", &pets.path("model"), "--model", "sage"];
    let error = pets.run("age,noise", young, &other).unwrap_err().to_string();
    assert!(error.contains("is Gcn in the file, and Sage here"), "{error}");
}

#[test]
fn known_categories_keep_their_meaning_beside_new_ones() {
    let pets = Pets::new();
    pets.train("town,pet", |node| format!("{},{}", ["bergen", "oslo"][node % 2], pet(node)), &["--model", "sage"]);
    let town = |node: usize| match node {
        1 => "Oslo",
        10 => "",
        20 => "aalborg",
        _ => ["bergen", "oslo"][node % 2],
    };
    let (_, classes) = pets.score("town", |node| town(node).into()).unwrap();
    for node in (0..NODES).filter(|node| ![1, 10, 20].contains(node)) {
        assert_eq!(classes[node], pet(node));
    }
}

#[test]
fn embeddings_and_the_split_follow_ids_and_not_rows() {
    for flags in [&[][..], &["--model", "rgcn"]] {
        let pets = Pets::new();
        let trained = pets.train("pet", |node| pet(node).into(), flags);
        let before = pets.score("pet", |node| pet(node).into()).unwrap();
        pets.write("edges.csv", "source,target", |row| {
            let node = row * 7 % NODES;
            format!("n{node},n{}", (node + 2) % NODES)
        });
        let after = pets.score("pet", |node| pet(node).into()).unwrap();
        assert_eq!(before.1, after.1);
        for figure in ["valid_accuracy", "test_accuracy", "test_roc_auc"] {
            assert!(trained.get(figure).is_some(), "{trained:?}");
            assert_eq!(after.0.get(figure), trained.get(figure));
        }
    }
}

#[test]
fn own_files_give_a_saved_model_whose_predictions_repeat() -> Result<(), Failure> {
    let folder = std::env::temp_dir().join(format!("burn-gnn-example-{}", std::process::id()));
    let path = |name: &str| folder.join(name).display().to_string();
    std::fs::create_dir_all(&folder)?;
    // The class of an odd node is the colour of the even node before it, so it can only be learned through the edges.
    // One odd node has no label.
    let edges = (0..40).map(|pair| format!("=n{};=n{}\r\n", 2 * pair, 2 * pair + 1));
    let nodes = (0..80).map(|node| {
        let colour = ["red", "blue"][node / 2 % 2];
        let (own, ring) = if node % 2 == 0 { (colour, "") } else { ("grey", colour) };
        format!("=n{node};{},5;{own};{}\r\n", node % 3, if node == 3 { "" } else { ring })
    });
    std::fs::write(path("edges.csv"), format!("From;To\r\n{}", String::from_iter(edges)))?;
    std::fs::write(path("nodes.csv"), format!("Name;Size;Colour;Ring\r\n{}", String::from_iter(nodes)))?;
    let with = |flags: &[&str]| {
        run(&Options::try_parse_from(
            [
                &[
                    "",
                    "--edges",
                    &path("edges.csv"),
                    "--nodes",
                    &path("nodes.csv"),
                    "--label",
                    "ring",
                    "--fanout",
                    "2,all",
                ],
                flags,
            ]
            .concat(),
        )?)
    };

    with(&["--save", &path("model"), "--predictions", &path("first.csv"), "--batch-size", "4"])?;
    with(&["--load", &path("model"), "--predictions", &path("second.csv"), "--seed", "1"])?;
    let [first, second] = ["first.csv", "second.csv"].map(|name| std::fs::read_to_string(path(name)));
    let first = first?;
    assert!(first == second? && first.lines().count() == 81, "{first}");
    assert!(first.starts_with("\u{feff}id,prediction,probability_blue,probability_red\n"));
    for node in (1..80).step_by(2) {
        let row = format!("\n'=n{node},{},", ["red", "blue"][node / 2 % 2]);
        assert!(first.contains(&row), "{first}");
    }
    with(&["--positive", "blue", "--balanced", "--split-by-time", "size", "--predictions", &path("blue.jsonl")])?;
    assert!(std::fs::read_to_string(path("blue.jsonl"))?.starts_with(r#"{"id":"=n0","prediction":"#));
    let roundabout = folder.join("..").join(folder.file_name().unwrap()).join("model");
    for (flags, cause) in [
        (&["--predictions", &path("nodes.csv")][..], "it is one of the inputs"),
        (&["--load", &path("model"), "--predictions", roundabout.to_str().unwrap()], "it is the model's file"),
    ] {
        assert!(with(flags).is_err_and(|error| error.to_string().ends_with(cause)));
    }
    Ok(std::fs::remove_dir_all(folder)?)
}

#[test]
fn a_small_file_that_asks_for_a_huge_model_is_refused() {
    let pets = Pets::new();
    let lists = (0..NODES).map(|node| format!("\"n{node}\": [{}]", node * 250_000));
    let (hashed, claims) = (pets.path("hashed.json"), pets.path("claims.mtx"));
    fs::write(&hashed, format!("{{{}}}", Vec::from_iter(lists).join(","))).unwrap();
    let error = pets.run("pet", |node| (node % 2).to_string(), &["--label", "pet", "--features", &hashed]);
    assert!(error.unwrap_err().to_string().contains("category indices up to 14750001"));

    fs::write(&claims, "%%MatrixMarket matrix coordinate pattern general\n16777216 16777216 1\n1 2\n").unwrap();
    let error = run(&Options::parse_from(["", "--data", &claims])).unwrap_err();
    assert!(error.to_string().contains("claims 16777216 nodes"), "{error}");
}
