//! The `burn-gnn` command, run as a user runs it.

use std::{fs, process::Command};

use serde_json::Value;
use tempfile::TempDir;

const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/shop");

/// A working folder.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Returns the standard output of a run that succeeds, and the standard error of one that fails.
    fn run(&self, arguments: &str) -> Result<String, String> {
        let arguments = arguments.split(' ').map(|argument| argument.replace("SHOP", SHOP));
        let output = Command::new(env!("CARGO_BIN_EXE_burn-gnn"))
            .args(arguments)
            .current_dir(&self.0)
            .output()
            .unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    }

    fn figures(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).unwrap()).unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name))
            .unwrap()
            .trim_start_matches('\u{feff}')
            .into()
    }

    fn write(&self, name: &str, header: &str, rows: impl Iterator<Item = String>) {
        fs::write(self.0.path().join(name), format!("{header}\n{}\n", Vec::from_iter(rows).join("\n"))).unwrap();
    }
}

fn figure(figures: &Value, name: &str) -> f64 {
    figures[name].as_f64().unwrap_or_else(|| panic!("{name} is not in {figures}"))
}

#[test]
fn a_folder_of_tables_gives_a_schema_a_model_and_predictions() {
    let (folder, train) = (Folder::new(), "train SHOP/tables --labels SHOP/churn.csv");
    folder.write("schema.toml", "# mine", [].into_iter());
    folder.run(train).unwrap();
    assert!(
        folder.read("schema.toml").starts_with("# mine") && folder.read("schema-2.toml").contains("[tables.orders]")
    );

    let line = folder
        .run(&format!("{train} --schema schema-2.toml --predictions all.csv --json"))
        .unwrap();
    assert!(line.rsplit(',').next().unwrap().starts_with("\"test_roc_auc\":"), "{line}");
    let trained: Value = serde_json::from_str(&line).unwrap();
    assert!(figure(&trained, "test_roc_auc") > figure(&trained, "baseline_test_roc_auc"), "{trained}");
    assert!(folder.read("model.curve.svg").contains("validation roc auc"));

    assert_eq!(folder.figures("predict model.bpk SHOP/tables --labels SHOP/churn.csv"), trained);
    let all = folder.read("all.csv");
    assert!(all == folder.read("predictions.csv") && all.starts_with("customer_id,time,prediction,probability_1\n"));

    // A row's prediction is the same whichever way it is asked for.
    let last = all.lines().last().unwrap();
    let [customer, time] = [0, 1].map(|column| last.split(',').nth(column).unwrap());
    folder.write("asked.csv", "customer_id,time", [format!("{customer},{time}")].into_iter());
    for flags in [format!("--at {time}"), "--labels asked.csv".into()] {
        folder
            .run(&format!("predict model.bpk SHOP/tables {flags} --predictions some.csv"))
            .unwrap();
        assert!(folder.read("some.csv").lines().any(|line| line == last));
    }
    folder.run("predict model.bpk SHOP/tables").unwrap();
    assert_eq!(folder.read("predictions-2.csv").lines().count(), 101);

    assert_eq!(folder.figures("inspect SHOP/tables")["node_types"]["customers"], 100);
    for (arguments, expected) in [
        ("predict model.bpk SHOP/tables --epochs 3", "--epochs belongs to `burn-gnn train`"),
        ("predict model.bpk SHOP/tables --at soon", "is not a date"),
        ("train SHOP/tables --schema schema-2.toml --top 3", "--top is not for a model that predicts labels from"),
        ("train SHOP/tables --schema schema-2.toml", "as --labels"),
        ("train SHOP/tables --schema schema.toml --labels SHOP/churn.csv", "missing field `tables`"),
        ("train SHOP/tables --schema schema-2.toml --labels SHOP/churn.csv --memory-limit 1MB", "limit"),
    ] {
        let error = folder.run(arguments).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

/// Each user has bought eight of the ten items of one group. The other two are the test links.
#[test]
fn users_and_items_give_recommendations() {
    let folder = Folder::new();
    let rows = |offsets: std::ops::Range<usize>| {
        (0..40).flat_map(move |user| {
            offsets
                .clone()
                .map(move |next| format!("{user},{}", user % 4 * 10 + (user / 4 + next) % 10))
        })
    };
    folder.write("bought.csv", "userId,itemId", rows(0..8));
    folder.write("later.csv", "userId,itemId", rows(8..10));
    let figures = folder.figures("train bought.csv --test later.csv --epochs 5");
    assert!(
        figure(&figures, "test_ndcg_at_20") > 0.9 && figure(&figures, "baseline_test_ndcg_at_20") < 0.5,
        "{figures}"
    );

    folder.run("predict model.bpk bought.csv --top 2").unwrap();
    let recommended = folder.read("predictions.csv");
    let pairs = Vec::from_iter(
        recommended
            .lines()
            .skip(1)
            .map(|line| line.rsplit_once(',').unwrap().0.replace("edge,", "")),
    );
    assert!(pairs.len() == 80 && rows(8..10).filter(|pair| pairs.contains(pair)).count() > 70, "{recommended}");
}

/// At any time only a few nodes are active, and the held-out links are among nodes that training did not have.
#[test]
fn edges_with_times_are_predicted_from_their_past() {
    let folder = Folder::new();
    let edge = |time: usize| format!("{},{},{}", time / 10 + time % 3, time / 10 + 3 + time % 2, 60 * time);
    folder.write("messages.csv", "# no header", (0..400).map(edge));
    let figures = folder.figures("train messages.csv --time 3 --epochs 3 --fanout 5");
    assert!(figure(&figures, "test_average_precision") > 0.8, "{figures}");

    // The model remembers that the third column holds the times.
    folder.write("pairs.csv", "source,target", ["40,42", "40,10"].map(String::from).into_iter());
    folder.run("predict model.bpk messages.csv --pairs pairs.csv").unwrap();
    let text = folder.read("predictions.csv");
    let scores =
        Vec::from_iter(text.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse::<f64>().unwrap()));
    assert!(scores[0] > scores[1], "{text}");
}

#[test]
fn an_edge_list_and_a_node_table_give_classes() {
    let folder = Folder::new();
    folder.write("edges.csv", "source,target", (0..60).map(|node| format!("n{node},n{}", (node + 2) % 60)));
    folder.write(
        "nodes.csv",
        "id,age,pet",
        (0..60).map(|node| format!("n{node},{},{}", node % 2 * 9 + node % 5, ["cat", "dog"][node % 2])),
    );
    let table = folder.run("train edges.csv --nodes nodes.csv --label pet --epochs 30").unwrap();
    let accuracy = table.lines().find(|line| line.starts_with("accuracy")).unwrap();
    assert_eq!(Vec::from_iter(accuracy.split_whitespace()), ["accuracy", "1.0000", "1.0000", "0.5000"]);

    folder.run("predict model.bpk edges.csv --nodes nodes.csv").unwrap();
    assert!(folder.read("predictions.csv").contains("\nn7,dog,"));
    let error = folder.run("train edges.csv --model gine").unwrap_err();
    assert!(error.contains("no --model gine"), "{error}");
}
