//! Predictions, and the one way in which files are written.

use std::{fs, io};

use burn_gnn_data::{
    Field, GraphData, GraphReader, LabelKind, Labels, Links, Names, NodeSet, Role, StoreWriter, read_store,
    write_edge_list, write_file, write_link_predictions, write_node_table, write_predictions,
};
use serde_json::{Value, json};

use crate::{between, column, floats, folder, listing, plain, texts};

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

#[test]
fn a_graph_comes_back_from_its_tables() {
    let folder = folder(&[
        ("e.csv", "source,target,relation,weight,time\n007,b,likes,0.1,1700000000.25\nb,c,knows,2,3\n"),
        (
            "n.csv",
            "id,size,town,place,tags\n007,0.1,oslo,\"[0.5, 1]\",\"[2, 0]\"\nb,,,\"[2, 3]\",[]\nc,1e300,bonn,\"[4, 5]\",[1]\n",
        ),
    ]);
    let path = |name: &str| folder.path().join(name);
    let read =
        |edges: &str, nodes: &str| GraphReader::new().with_edges(path(edges)).with_nodes(path(nodes)).read().unwrap();
    let graph = read("e.csv", "n.csv");
    StoreWriter::create(path("store")).unwrap().finish(&graph).unwrap();
    let formats = if cfg!(feature = "parquet") { &["csv", "parquet", "arrow"][..] } else { &["csv"] };
    for (format, written) in formats
        .iter()
        .flat_map(|format| [(format, graph.clone()), (format, read_store(path("store")).unwrap())])
    {
        let [edges, nodes] = ["edges", "nodes"].map(|name| format!("{name}.{format}"));
        write_edge_list(path(&edges), &written, written.edges().relation()).unwrap();
        write_node_table(path(&nodes), written.nodes()).unwrap();
        let back = read(&edges, &nodes);
        let fields = back.nodes().fields();
        assert_eq!(listing(&back), "007>b:likes*0.1@1700000000.25 b>c:knows*2@3", "{format}");
        assert_eq!(format!("{:?}", fields.require("size").unwrap().as_numbers().unwrap()), "[0.1, NaN, 1e300]");
        assert_eq!(texts(fields, "town"), ["oslo", "", "bonn"]);
        assert_eq!(floats(fields, "place"), [0.5, 1.0, 2.0, 3.0, 4.0, 5.0]);
        assert_eq!(fields.get("tags"), graph.nodes().fields().get("tags"));
    }
}

#[test]
#[cfg(feature = "parquet")]
fn a_table_of_several_record_batches_or_of_none_is_whole() {
    let folder = folder(&[("unused", "")]);
    for (format, edges) in [("parquet", 0), ("arrow", 0), ("parquet", 2100), ("arrow", 2100)] {
        let features = Field::floats(512, (0..edges * 512).map(|at| (at % 11) as f32).collect()).unwrap();
        let graph = plain(2, (0..edges).map(|_| (0, 1)))
            .with_edge_field(Role::Features, features.clone())
            .unwrap();
        let path = folder.path().join(format!("edges.{format}"));
        write_edge_list(&path, &graph, graph.edges().relation()).unwrap();
        let back = GraphReader::new().with_edges(path).read().unwrap();
        assert_eq!(
            (back.num_edges(), floats(back.edges().fields(), "features")),
            (edges as usize, features.to_floats().to_vec())
        );
    }
}

#[test]
fn each_relation_is_written_with_the_ids_of_its_own_node_types() {
    let folder = folder(&[("out.csv", "older")]);
    let path = folder.path().join("out.csv");
    let users = NodeSet::new("user", 1).with_ids(Names::new(["=ann"]).unwrap()).unwrap();
    let buys = between(("user", "buys", "item"), [1, 2], [(0, 1)]);
    let graph = GraphData::from_sets([users.clone(), NodeSet::new("item", 2)], [buys]).unwrap();
    let unknown = write_edge_list(&path, &graph, &("user", "sells", "item").into()).unwrap_err();
    assert!(unknown.to_string().contains("user__buys__item"), "{unknown}");
    let twice = write_node_table(&path, &users.with_field("id", column(&[1.0])).unwrap()).unwrap_err();
    assert!(twice.to_string().contains("two columns"), "{twice}");
    assert_eq!(fs::read_to_string(&path).unwrap(), "older");
    write_edge_list(&path, &graph, graph.edges().relation()).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "\u{feff}source,target\n'=ann,1\n");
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
