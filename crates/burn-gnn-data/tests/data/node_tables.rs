//! Node tables as people save them, and the predictions that go back by their ids.

use burn_gnn_data::{EdgeFile, Field, GraphData, GraphReader, LabelKind, Labels, NodeDataset, NodeFile, Role};

use crate::{floats, folder, message};

pub fn joined_with(edges: &str, nodes: &str, state: impl FnOnce(NodeFile) -> NodeFile) -> Result<GraphData, String> {
    let folder = folder(&[("e.csv", edges), ("n.csv", nodes)]);
    let reader = GraphReader::new()
        .with_edges(folder.path().join("e.csv"))
        .with_nodes(state(NodeFile::new(folder.path().join("n.csv"))));
    reader.read().map_err(|error| message(error, folder.path()))
}

pub fn joined(edges: &str, nodes: &str) -> Result<GraphData, String> {
    joined_with(edges, nodes, |file| file)
}

#[test]
fn a_node_table_is_joined_by_id_and_becomes_inputs() {
    let nodes = "Exported today\n\n;Town;NEW_ID;Age;id;Label\n0;Oslo;2;30,5;91;b\n1;\"Rome; Italy\";0;;92;a\n2;Oslo;1;10,5;93;\n3;NA;7;20,5;94;a\n";
    let graph = joined("0 1\n1 2\n", nodes).unwrap();
    assert_eq!((graph.num_nodes(), &*graph.nodes().id(3)), (4, "7"));
    assert_eq!(floats(graph.nodes().fields(), "id"), [92.0, 93.0, 91.0, 94.0]);
    let dataset =
        NodeDataset::from_field(graph.with_inputs(["age", "town"]).unwrap(), "label", LabelKind::Classes).unwrap();
    assert_eq!([0, 1, 2, 3].map(|node| dataset.labels().class(node)), [Some(0), None, Some(1), Some(0)]);
    assert_eq!(dataset.labels().name(1), "b");
    let (fields, unit) = (dataset.nodes().fields(), 1.5f32.sqrt());
    let features = floats(fields, Role::Features);
    assert!(
        features
            .iter()
            .zip([0.0, 1.0, -unit, 0.0, unit, 0.0, 0.0, 0.0])
            .all(|(found, expected)| (found - expected).abs() < 1e-6),
        "{features:?}"
    );
    assert_eq!(fields.get(Role::Codes).unwrap().as_codes().unwrap(), [2, 1, 1, 0]);
    assert_eq!((dataset.input_width(), fields.get("label")), (5, None));
}

#[test]
fn words_that_end_in_id_are_not_taken_for_a_header() {
    for first in ["david,madrid", "DAVID,MADRID"] {
        let nodes = format!("{first}\nann,oslo\nbob,lima\n");
        let error = joined("source,target\nann,bob\n", &nodes).unwrap_err();
        assert!(error.starts_with("n.csv, line 1: this may be a header"), "{error}");
    }
    assert_eq!(joined("source,target\nann,bob\n", "userId,team ID\nann,x\nbob,x\n").unwrap().num_nodes(), 2);
}

#[test]
fn a_node_table_that_does_not_fit_is_an_error() {
    for (nodes, expected) in [
        ("id,x\na,1\nb,2\n", "e.csv, line 3: node \"c\" has no row in n.csv"),
        ("id,x\na,1\nb,2\nc,3\nb,4\n", "n.csv, line 5: node \"b\" is listed twice, first on line 3"),
        (
            "id,x\na,1\nb,two\nc,3\n",
            "n.csv, line 3: in column \"x\", expected a number, found \"two\"; if the column holds categories",
        ),
        ("id,x,x\na,1,1\nb,2,2\nc,3,3\n", "n.csv: several columns are named \"x\""),
        ("old_id,new_id\na,b\nb,c\nc,a\n", "n.csv: any of the columns \"old_id\", \"new_id\" could hold the ids"),
        ("{\"a\": [1], \"b\": [],\n\"c\": [2}", "n.csv, line 2: expected lists of numbers"),
        ("person,team\na,red\nb,red\nc,blue\n", "n.csv, line 1: this may be a header"),
        ("{\"a\": [1], \"a\": [2]}", "n.csv: node \"a\" is listed twice"),
        ("{\"a\": [99999999999]}", "n.csv: node \"a\" has the feature id 99999999999"),
    ] {
        let error = joined("source,target\na,b\nb,c\n", nodes).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn dates_never_become_categories_unasked() {
    let edges = "source,target\na,b\nb,c\n";
    let table = |[a, b, c]: [&str; 3]| format!("id;since\na;{a}\nb;{b}\nc;{c}\n");
    let since = |graph: GraphData| graph.nodes().fields().get("since").unwrap().clone();
    let found = since(joined(edges, &table(["1970-01-02", "NaT", "1970-01-01 00:01"])).unwrap());
    let found = found.as_numbers().unwrap();
    assert!(found[0] == 86_400.0 && found[1].is_nan() && found[2] == 60.0);

    for date in [
        "31/01/2024",
        "1/31/2024",
        "1/31/24",
        "1/31/2024 9:05 PM",
        "31.01.2024",
        "31.01.2024, 09:05",
        "2024/01/31",
        "2024-1-31",
        "31-01-2024",
        "31-Jan-24",
        "31 Jan 2024",
        "31 January 2024",
        "Jan 31, 2024",
    ] {
        let nodes = table(["", date, date]);
        let error = joined(edges, &nodes).expect_err(date);
        let expected = "n.csv, line 3: in column \"since\", expected a time such as 2024-01-31";
        assert!(error.starts_with(expected) && error.contains(date), "{error}");
        let stated = joined_with(edges, &nodes, |file| file.with_categories(["since"]));
        assert_eq!(since(stated.unwrap()), Field::categories(["", date, date]).unwrap());
    }
    let error = joined(edges, &table(["2024-01-31", "2024-02-01", "soon"])).unwrap_err();
    assert!(error.contains("line 4") && error.contains("soon"), "{error}");

    for text in ["1.2.10", "10.1.2.3", "12-34-56", "555-12-1234", "5/10/1500x", "4 May 2020 Street"] {
        let found = since(joined(edges, &table([text; 3])).expect(text));
        assert_eq!(found, Field::categories([text; 3]).unwrap());
    }
}

#[test]
fn absent_nodes_get_missing_values_on_request() {
    let graph = joined_with("a b\nb c\n", "id,x,kind\nc,1,7\na,2,other\n", |file| {
        file.with_absent_nodes(true).with_categories(["kind"])
    })
    .unwrap();
    let fields = graph.nodes().fields();
    assert_eq!(format!("{:?}", floats(fields, "x")), "[2.0, NaN, 1.0]");
    let labels = Labels::from_field(fields.get("kind").unwrap(), LabelKind::Classes).unwrap();
    assert_eq!([0, 1, 2].map(|node| labels.class(node)), [Some(1), None, Some(0)]);
}

#[test]
fn json_lists_stay_codes_and_decimals_are_features() {
    let lists = joined("0 1\n", "{\"1\": [2, 0, 2], \"0\": []}").unwrap();
    assert_eq!(floats(lists.nodes().fields(), Role::Codes), [0.0, 0.0, 0.0, 1.0, 0.0, 2.0]);
    let dense = joined("0 1\n", "{\"1\": [2, 0.5], \"0\": [-1, 3]}").unwrap();
    assert_eq!(floats(dense.nodes().fields(), Role::Features), [-1.0, 3.0, 2.0, 0.5]);
}

#[test]
fn each_node_type_has_its_own_ids() {
    let folder = folder(&[
        ("orders.csv", "user_id,item_id,type,stars\n1,1,buys,5\n2,1,views,3\n1,9,buys,4\n"),
        ("users.csv", "user_id,age\n2,20\n1,10\n3,30\n"),
    ]);
    let reader = GraphReader::new()
        .with_edges(EdgeFile::new(folder.path().join("orders.csv")).of_relation(("user", "any", "item")));
    let graph = reader
        .with_nodes(NodeFile::new(folder.path().join("users.csv")).of_type("user"))
        .read()
        .unwrap();
    assert_eq!(
        Vec::from_iter(graph.node_sets().iter().map(|set| (set.name(), set.count()))),
        [("user", 3), ("item", 2)]
    );
    assert_eq!(floats(graph.node_sets()[0].fields(), "age"), [10.0, 20.0, 30.0]);
    let buys = &graph.edge_sets()[graph.relation("buys").unwrap()];
    assert_eq!(
        (Vec::from_iter(buys.topology().edges()), floats(buys.fields(), "stars")),
        (vec![(0, 0), (0, 1)], vec![5.0, 4.0])
    );
    assert_eq!(graph.num_relations(), 2);
}
