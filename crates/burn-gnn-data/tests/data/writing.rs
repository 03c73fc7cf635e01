//! Predictions, and the one way in which files are written.

use std::{fs, io};

use burn_gnn_data::{
    Field, LabelKind, Labels, Links, Names, StoreWriter, read_store, write_file, write_link_predictions,
    write_predictions,
};
use serde_json::{Value, json};

use crate::{column, folder, plain};

#[test]
fn predictions_keep_text_as_text() {
    let folder = folder(&[("out.csv", "older")]);
    let path = folder.path().join("out.csv");
    let labels = Labels::from_field(&Field::categories(["+yes", "no"]).unwrap(), LabelKind::Classes).unwrap();
    let outputs = Field::floats(2, [[0.0, 0.0], [-200.0, 0.0]].concat().repeat(3)).unwrap();
    assert!(write_predictions(&path, ["one"], &outputs, &labels).is_err());
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "older");
    write_predictions(&path, ["=1+1", "-5", "@a", "a,\"b\"", "-2+3", "\u{e9}"], &outputs, &labels).unwrap();
    let expected = "\u{feff}id,prediction,probability_+yes,probability_no\n'=1+1,'+yes,0.5,0.5\n-5,no,0,1\n'@a,'+yes,0.5,0.5\n\"a,\"\"b\"\"\",no,0,1\n'-2+3,'+yes,0.5,0.5\n\u{e9},no,0,1\n";
    assert_eq!(std::fs::read_to_string(&path).unwrap(), expected);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn json_has_the_exact_ids_and_a_link_has_a_column_for_each_part() {
    let folder = folder(&[("unused", "")]);
    let graph = plain(2, [])
        .map_nodes("node", |nodes| nodes.with_ids(Names::new(["+4915", "@alice"])?))
        .unwrap();
    let written = |name: &str| {
        let (path, links) = (folder.path().join(name), Links::new([(0, 1), (1, 0)]).unwrap());
        write_link_predictions(&path, &graph, &links, &column(&[0.5, -2.0])).unwrap();
        fs::read_to_string(path).unwrap()
    };
    let expected = json!([
        {"source": "+4915", "relation": "edge", "target": "@alice", "score": 0.5},
        {"source": "@alice", "relation": "edge", "target": "+4915", "score": -2.0},
    ]);
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(parse(&written("links.json")), expected);
    assert_eq!(Value::from_iter(written("links.jsonl").lines().map(parse)), expected);
    assert_eq!(
        written("links.csv"),
        "\u{feff}source,relation,target,score\n'+4915,edge,'@alice,0.5\n'@alice,edge,'+4915,-2\n"
    );
}

#[test]
fn a_binary_column_is_named_after_its_class() {
    let folder = folder(&[("out.csv", "")]);
    let classes = Labels::from_field(&Field::categories(["legit", "fraud"]).unwrap(), LabelKind::Classes).unwrap();
    for (labels, name) in [(classes.with_positive_class("fraud"), "fraud"), (Labels::binary(1, vec![1.0]), "1")] {
        write_predictions(folder.path().join("out.csv"), ["a"], &column(&[0.0]), &labels.unwrap()).unwrap();
        let text = fs::read_to_string(folder.path().join("out.csv")).unwrap();
        assert_eq!(text, format!("\u{feff}id,probability_{name}\na,0.5\n"));
    }
}

#[cfg(unix)]
#[test]
fn a_file_is_replaced_whole_through_its_link_and_keeps_its_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = folder(&[("real/file", "old")]);
    let [file, link, dangling] = ["real/file", "link", "dangling"].map(|name| folder.path().join(name));
    symlink("real/file", &link).unwrap();
    for mode in [0o600, 0o664] {
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
        let failed = write_file(&link, |file| {
            file.write_all(&[0; 1 << 16])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(failed.is_err());
        assert_eq!(fs::read_to_string(&file).unwrap(), "old");
        write_file(&link, |file| file.write_all(b"new")).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, mode);
        assert!(link.is_symlink() && fs::read_dir(file.parent().unwrap()).unwrap().count() == 1);
    }
    symlink("real/later", &dangling).unwrap();
    write_file(&dangling, |file| file.write_all(b"made")).unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("real/later")).unwrap(), "made");
}

#[test]
fn a_store_removes_only_the_folders_that_it_made() {
    let own = ["graph-store-1/notes", "graph-store-2024/notes"];
    let folder = folder(&own.map(|name| (name, "mine")));
    drop(StoreWriter::create(folder.path()).unwrap());
    for nodes in [2, 3] {
        StoreWriter::create(folder.path()).unwrap().finish(&plain(nodes, [(0, 1)])).unwrap();
        assert_eq!(read_store(folder.path()).unwrap().num_nodes(), nodes);
        // A store that is copied without its lock file still replaces its own contents.
        fs::remove_file(folder.path().join("graph-store.lock")).unwrap();
    }
    assert!(own.iter().all(|name| folder.path().join(name).exists()));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 4);
}
