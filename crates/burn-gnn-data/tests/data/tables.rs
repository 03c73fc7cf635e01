//! Edge lists and node tables, as people save them.

use burn_gnn_data::{
    DecimalMark, EdgeFile, Field, GraphData, GraphReader, LabelKind, Labels, NodeDataset, NodeFile,
    Role, read, write_predictions,
};

use crate::{floats, folder, gzip, listing, message};

fn edges_with(
    text: impl AsRef<[u8]>,
    state: impl FnOnce(EdgeFile) -> EdgeFile,
) -> Result<GraphData, String> {
    let folder = folder(&[("e.csv", text)]);
    GraphReader::new()
        .with_edges(state(EdgeFile::new(folder.path().join("e.csv"))))
        .read()
        .map_err(|error| message(error, folder.path()))
}

fn edges(text: impl AsRef<[u8]>) -> String {
    edges_with(text, |file| file).map_or_else(|error| error, |graph| listing(&graph))
}

fn joined_with(
    edges: &str,
    nodes: &str,
    state: impl FnOnce(NodeFile) -> NodeFile,
) -> Result<GraphData, String> {
    let folder = folder(&[("e.csv", edges), ("n.csv", nodes)]);
    let reader = GraphReader::new()
        .with_edges(folder.path().join("e.csv"))
        .with_nodes(state(NodeFile::new(folder.path().join("n.csv"))));
    reader.read().map_err(|error| message(error, folder.path()))
}

fn joined(edges: &str, nodes: &str) -> Result<GraphData, String> {
    joined_with(edges, nodes, |file| file)
}

#[test]
fn every_way_of_saving_gives_the_same_graph() {
    for ids in [["1", "20", "3"], ["ann", "bob", "\u{e7}y"]] {
        let [a, b, c] = ids;
        let rows = [[a, b, "0.5"], [b, c, "2"], [c, a, "-1.25"]];
        let expected = format!("{a}>{b}*0.5 {b}>{c}*2 {c}>{a}*-1.25");
        for delimiter in [",", ";", "\t", " ", "   ", ", ", "|", " \t"] {
            let headers = [
                None,
                Some(["source", "target", "weight"]),
                Some(["FROM", "To", "Weight"]),
                Some(["left", "right", "weight"]),
            ];
            let tops = [
                "",
                "# made by hand, \"today\n",
                "% one\n% two\n\n",
                "Friends of the year\n\n",
                "\n\n",
            ];
            for (header, top) in headers
                .into_iter()
                .flat_map(|header| tops.map(|top| (header, top)))
            {
                for (has_quotes, has_commas, newline) in [
                    (false, false, "\n"),
                    (true, false, "\r\n"),
                    (false, true, "\r"),
                    (true, true, "\n\n"),
                ] {
                    let cell = |cell: &str| match if has_commas {
                        cell.replace('.', ",")
                    } else {
                        cell.into()
                    } {
                        cell if has_quotes || (cell.contains(',') && delimiter.contains(',')) => {
                            format!("\"{cell}\"")
                        }
                        cell => cell,
                    };
                    let lines: Vec<String> = header
                        .iter()
                        .chain(&rows)
                        .map(|row| row.map(cell).join(delimiter))
                        .collect();
                    let text = format!("{top}{}", lines.join(newline));
                    assert_eq!(edges(&text), expected, "{text:?}");
                }
            }
        }
    }
}

#[test]
fn encodings_and_gzip_change_nothing() {
    let text = "\u{feff}source,target\r\n\u{e9},\u{4e2d}\r\n";
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    for bytes in [
        text.into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzip(text.as_bytes()),
        gzip(&utf16(u16::to_le_bytes)),
    ] {
        assert_eq!(edges(bytes), "\u{e9}>\u{4e2d}");
    }
}

#[test]
fn columns_are_told_by_name_or_by_contents() {
    for (text, expected) in [
        ("Target,Source\n1,2\n", "2>1"),
        (",source,target\n0,5,6\n1,6,7\n", "5>6 6>7"),
        (",0,1\n0,5,6\n1,6,7\n", "5>6 6>7"),
        ("id,a,b\n0,5,6\n1,6,7\n", "5>6 6>7"),
        ("# FromNodeId\tToNodeId\n5\t6\n", "5>6"),
        ("# weight source target\n2 5 6\n", "5>6*2"),
        ("sep=;\nsrc;dst\n5;6\n", "5>6"),
        (
            "My network,,\n,,\nsource,target,\n5,6,\n,,\n6,7,\n",
            "5>6 6>7",
        ),
        ("My graph\na b\n5 6\n6 7\n", "5>6 6>7"),
        ("source,target\na,b\nsource,target\nb,c\n", "a>b b>c"),
        ("author,paper\na1,p1\na2,p1\n", "a1>p1 a2>p1"),
        (
            "New York,Los Angeles\nSan Jose,New York\n",
            "New York>Los Angeles San Jose>New York",
        ),
        (
            "#rust,#burn\n# a comment\n#burn,gnn\n",
            "#rust>#burn #burn>gnn",
        ),
        ("\"a, \"\"b\"\"\",c\n\"Al\" Y,c\n", "a, \"b\">c \"Al\" Y>c"),
        (
            "ann\tknows\tbob\nbob\tlikes\tcy\n",
            "ann>bob:knows bob>cy:likes",
        ),
        (
            "ann,bob,knows\nbob,cy,likes\n",
            "ann>bob:knows bob>cy:likes",
        ),
        ("01 is_a 02\n02 is_a 03\n", "01>02:is_a 02>03:is_a"),
        ("1,milk,5\n2,eggs,5\n", "1>milk*5 2>eggs*5"),
        ("1 2 0.5 1700000001\n", "1>2*0.5@1700000001"),
        (
            "1,2,1970-01-02\n2,3,1970-01-01T02:00:00+01:00\n",
            "1>2@86400 2>3@3600",
        ),
        (
            "from;to;weight\n1;2;1.234,5\n2;3;1,000\n",
            "1>2*1234.5 2>3*1",
        ),
        (
            "from,to,weight\n1,2,\"1,234.5\"\n2,3,\"1,000\"\n",
            "1>2*1234.5 2>3*1000",
        ),
        ("source,target\n", ""),
        ("User A,User B\nann,bob\n", "ann>bob"),
        ("gene1,gene2\ngene3,gene4\n", "gene1>gene2 gene3>gene4"),
        ("1,2.0\n2,1.200000e+01\n12,1.10\n", "1>2 2>12 12>1.10"),
    ] {
        assert_eq!(edges(text), expected, "{text:?}");
    }
}

#[test]
fn ids_are_text_and_come_back() {
    let graph = edges_with("10 200\r\n200 31", |file| file).unwrap();
    assert_eq!(
        (graph.num_nodes(), crate::pairs(&graph)),
        (3, vec![(0, 2), (2, 1)])
    );
    assert_eq!(
        (graph.nodes().position("31"), graph.nodes().position("32")),
        (Some(1), None)
    );
    for text in ["9007199254740992 9007199254740993", "7 007", "-1 5000000"] {
        let graph = edges_with(text, |file| file).unwrap();
        assert_eq!(
            (graph.num_nodes(), listing(&graph)),
            (2, text.replace(' ', ">"))
        );
    }
}

#[test]
fn what_is_wrong_or_ambiguous_is_named_with_its_line() {
    let ring = String::from_iter(
        (b'a'..=b'j').map(|id| format!("{},{}\n", char::from(id), char::from(id + 1))),
    );
    for (text, expected) in [
        (
            &b"1,2\n\n3\n4,5\n"[..],
            "e.csv, line 3: expected 2 columns, but \"3\" has 1 column",
        ),
        (
            b"1,2,3\r\n4,5\r\n5,6\r\n",
            "e.csv, line 1: expected 2 columns",
        ),
        (
            b"ann,bob\nbob,cy,1\ncy,di,2\n",
            "e.csv, line 1: expected 3 columns",
        ),
        (b"1,2\n3,\n", "e.csv, line 2: a node's id is empty"),
        (
            b"1,2\n#REF!,3\n3,4\n",
            "e.csv, line 2: the id \"#REF!\" is a spreadsheet's error",
        ),
        (
            b"1,2\n2,1.23E+15\n",
            "e.csv, line 2: the id \"1.23E+15\" was rounded",
        ),
        (
            b"source,target\na,\"b\nc,d\n",
            "e.csv, line 2: a quote is opened and not closed",
        ),
        (
            b"source,target,weight\n1,2,1\n2,3,heavy\n",
            "e.csv, line 3: in column \"weight\", expected a number, found \"heavy\"",
        ),
        (
            b"source,target,weight\n1,2,1\n2,3,\n",
            "e.csv, line 3: in column \"weight\", expected a weight",
        ),
        (
            b"source,target,weight\n1,2,1e99\n",
            "e.csv, line 2: in column \"weight\", expected a weight",
        ),
        (
            b"source\ttarget\tweight\n1\t2\t1,234\n",
            "e.csv, line 2: in column \"weight\", the comma in \"1,234\" may mark decimals or thousands",
        ),
        (
            b"source;target;weight\n1;2;1,5\n2;3;2.5\n",
            "e.csv, line 3: in column \"weight\", \"2.5\" has another decimal mark",
        ),
        (
            b"source,target,time\n1,2,01/02/2024\n",
            "e.csv, line 2: in column \"time\", expected a time",
        ),
        (
            b"1,2\n2,3\nsource,target\n",
            "e.csv, line 1: this row is above the header on line 3",
        ),
        (
            b"1,2\n2,3\n3,4\n4,5\nsource,target\n",
            "e.csv, line 5: this looks like a header",
        ),
        (
            b"1,2\ncaf\xe9,3\n",
            "e.csv, line 2: this is not text in UTF-8",
        ),
        (b"1 2 3 4 5\n", "e.csv: cannot tell what its 5 columns are"),
        (b"<!DOCTYPE html>\n<p>a, b</p>", "e.csv: expected a table"),
        (b"\n# nothing\n", "e.csv: it has no edges"),
        (
            &gzip(b"1,2\n2,3\n")[..20],
            "e.csv: it is damaged or cut short",
        ),
        (
            format!("boss,minion\n{ring}").as_bytes(),
            "e.csv, line 1: this may be a header",
        ),
    ] {
        assert!(
            edges(text).starts_with(expected),
            "{} for {:?}",
            edges(text),
            String::from_utf8_lossy(text)
        );
    }
}

#[test]
fn what_is_stated_settles_it() {
    let listed =
        |text: &str, state: fn(EdgeFile) -> EdgeFile| listing(&edges_with(text, state).unwrap());
    assert_eq!(listed("x,y\na,b\n", |file| file.with_header(true)), "a>b");
    assert_eq!(
        listed("source,target\n1,2\n", |file| file.with_header(false)),
        "source>target 1>2"
    );
    assert_eq!(
        listed("1\t2\t1,234\n", |file| file
            .with_decimal_mark(DecimalMark::Comma)),
        "1>2*1.234"
    );
    assert_eq!(listed("1:2\n", |file| file.with_delimiter(':')), "1>2");
    assert_eq!(listed("1 0 2\n", |file| file.with_relations("2")), "1>2:0");
    assert_eq!(
        listed("Paid,Payer,When\nb,a,7\n", |file| file
            .with_ends("payer", "PAID")
            .with_times("when")),
        "a>b@7"
    );
}

#[test]
fn a_file_over_the_limit_is_refused_unread() {
    let folder = folder(&[("e.csv", "")]);
    let path = folder.path().join("e.csv");
    std::fs::File::create(&path)
        .unwrap()
        .set_len((1 << 31) + 1)
        .unwrap();
    assert!(
        read(&path)
            .unwrap_err()
            .to_string()
            .ends_with("over the limit of 2147483648")
    );
    assert!(edges(",".repeat(1 << 21)).contains("over the limit of 1048576 columns"));
}

#[test]
fn a_node_table_is_joined_by_id_and_becomes_inputs() {
    let nodes = "Exported today\n\n;Town;NEW_ID;Age;id;Label\n0;Oslo;2;30,5;91;b\n1;\"Rome; Italy\";0;;92;a\n2;Oslo;1;10,5;93;\n3;NA;7;20,5;94;a\n";
    let graph = joined("0 1\n1 2\n", nodes).unwrap();
    assert_eq!((graph.num_nodes(), &*graph.nodes().id(3)), (4, "7"));
    assert_eq!(
        floats(graph.nodes().fields(), "id"),
        [92.0, 93.0, 91.0, 94.0]
    );
    let dataset = NodeDataset::from_field(
        graph.with_inputs(["age", "town"]).unwrap(),
        "label",
        LabelKind::Classes,
    )
    .unwrap();
    assert_eq!(
        [0, 1, 2, 3].map(|node| dataset.labels().class(node)),
        [Some(0), None, Some(1), Some(0)]
    );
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
    assert_eq!(
        fields.get(Role::Codes).unwrap().as_codes().unwrap(),
        [2, 1, 1, 0]
    );
    assert_eq!((dataset.input_width(), fields.get("label")), (5, None));
}

#[test]
fn words_that_end_in_id_are_not_taken_for_a_header() {
    for first in ["david,madrid", "DAVID,MADRID"] {
        let nodes = format!("{first}\nann,oslo\nbob,lima\n");
        let error = joined("source,target\nann,bob\n", &nodes).unwrap_err();
        assert!(
            error.starts_with("n.csv, line 1: this may be a header"),
            "{error}"
        );
    }
    assert_eq!(
        joined("source,target\nann,bob\n", "userId,team ID\nann,x\nbob,x\n")
            .unwrap()
            .num_nodes(),
        2
    );
}

#[test]
fn a_node_table_that_does_not_fit_is_an_error() {
    for (nodes, expected) in [
        (
            "id,x\na,1\nb,2\n",
            "e.csv, line 3: node \"c\" has no row in n.csv",
        ),
        (
            "id,x\na,1\nb,2\nc,3\nb,4\n",
            "n.csv, line 5: node \"b\" is listed twice, first on line 3",
        ),
        (
            "id,x\na,1\nb,two\nc,3\n",
            "n.csv, line 3: in column \"x\", expected a number, found \"two\"; if the column holds categories",
        ),
        (
            "id,x,x\na,1,1\nb,2,2\nc,3,3\n",
            "n.csv: several columns are named \"x\"",
        ),
        (
            "old_id,new_id\na,b\nb,c\nc,a\n",
            "n.csv: any of the columns \"old_id\", \"new_id\" could hold the ids",
        ),
        (
            "{\"a\": [1], \"b\": [],\n\"c\": [2}",
            "n.csv, line 2: expected lists of numbers",
        ),
        (
            "person,team\na,red\nb,red\nc,blue\n",
            "n.csv, line 1: this may be a header",
        ),
        (
            "{\"a\": [1], \"a\": [2]}",
            "n.csv: node \"a\" is listed twice",
        ),
        (
            "{\"a\": [99999999999]}",
            "n.csv: node \"a\" has the feature id 99999999999",
        ),
    ] {
        let error = joined("source,target\na,b\nb,c\n", nodes).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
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
    assert_eq!(
        [0, 1, 2].map(|node| labels.class(node)),
        [Some(1), None, Some(0)]
    );
}

#[test]
fn json_lists_stay_codes_and_decimals_are_features() {
    let lists = joined("0 1\n", "{\"1\": [2, 0, 2], \"0\": []}").unwrap();
    assert_eq!(
        floats(lists.nodes().fields(), Role::Codes),
        [0.0, 0.0, 0.0, 1.0, 0.0, 2.0]
    );
    let dense = joined("0 1\n", "{\"1\": [2, 0.5], \"0\": [-1, 3]}").unwrap();
    assert_eq!(
        floats(dense.nodes().fields(), Role::Features),
        [-1.0, 3.0, 2.0, 0.5]
    );
}

#[test]
fn each_node_type_has_its_own_ids() {
    let folder = folder(&[
        (
            "orders.csv",
            "user_id,item_id,type,stars\n1,1,buys,5\n2,1,views,3\n1,9,buys,4\n",
        ),
        ("users.csv", "user_id,age\n2,20\n1,10\n3,30\n"),
    ]);
    let reader = GraphReader::new().with_edges(
        EdgeFile::new(folder.path().join("orders.csv")).of_relation(("user", "any", "item")),
    );
    let graph = reader
        .with_nodes(NodeFile::new(folder.path().join("users.csv")).of_type("user"))
        .read()
        .unwrap();
    assert_eq!(
        Vec::from_iter(
            graph
                .node_sets()
                .iter()
                .map(|set| (set.name(), set.count()))
        ),
        [("user", 3), ("item", 2)]
    );
    assert_eq!(
        floats(graph.node_sets()[0].fields(), "age"),
        [10.0, 20.0, 30.0]
    );
    let buys = &graph.edge_sets()[graph.relation("buys").unwrap()];
    assert_eq!(
        (
            Vec::from_iter(buys.topology().edges()),
            floats(buys.fields(), "stars")
        ),
        (vec![(0, 0), (0, 1)], vec![5.0, 4.0])
    );
    assert_eq!(graph.num_relations(), 2);
}

#[test]
fn predictions_keep_text_as_text() {
    let folder = folder(&[("out.csv", "older")]);
    let path = folder.path().join("out.csv");
    let labels = Labels::from_field(
        &Field::categories(["+yes", "no"]).unwrap(),
        LabelKind::Classes,
    )
    .unwrap();
    let outputs = Field::floats(2, [[0.0, 0.0], [-200.0, 0.0]].concat().repeat(3)).unwrap();
    assert!(write_predictions(&path, ["one"], &outputs, &labels).is_err());
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "older");
    write_predictions(
        &path,
        ["=1+1", "-5", "@a", "a,\"b\"", "-2+3", "\u{e9}"],
        &outputs,
        &labels,
    )
    .unwrap();
    let expected = "\u{feff}id,prediction,probability\n'=1+1,'+yes,0.5\n-5,no,1\n'@a,'+yes,0.5\n\"a,\"\"b\"\"\",no,1\n'-2+3,'+yes,0.5\n\u{e9},no,1\n";
    assert_eq!(std::fs::read_to_string(&path).unwrap(), expected);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
