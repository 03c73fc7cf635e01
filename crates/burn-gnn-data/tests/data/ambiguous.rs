//! Tables with two readings are refused, with the method and the flag that settle them.

use burn_gnn_data::{DecimalMark, EdgeFile, NodeFile, Role};

use crate::{
    edge_lists::{edges, edges_with},
    floats, listing,
    node_tables::{joined, joined_with},
    node_types, texts,
};

#[test]
fn edge_lists_that_ask() {
    type State = fn(EdgeFile) -> EdgeFile;
    let cases: [(&str, &str, State, &str); 13] = [
        ("0 2 1082040961\n", "--time 3", |file| file.with_times("3"), "0>2@1082040961"),
        ("ann bob 1082040961.5\n", "--time 3", |file| file.with_times("3"), "ann>bob@1082040961.5"),
        ("0 2 3\n1 3 1\n", "--weight 3", |file| file.with_weights("3"), "0>2*3 1>3*1"),
        (
            "0 2 3 9\n1 3 1 8\n",
            "--relation 2 --time 4",
            |file| file.with_relations("2").with_times("4"),
            "0>3:2@9 1>1:3@8",
        ),
        ("no,x,y\n100,0,1\n101,1,2\n102,2,0\n", "--source", |file| file.with_ends("x", "y"), "0>1 1>2 2>0"),
        ("year,x,y\n2020,a,b\n2020,b,c\n", "--source", |file| file.with_ends("x", "y"), "a>b b>c"),
        ("x,kind,y\n1,likes,2\n2,hates,3\n", "--source", |file| file.with_ends("x", "y"), "1>2 2>3"),
        ("from,to\n1,2\n2,NA\n", "--missing 'NA'", |file| file.with_missing(["NA"]), "1>2"),
        ("from\tto\nFR\t\\N\nFR\tDE\n", "--missing '\\N'", |file| file.with_missing(["\\N"]), "FR>DE"),
        ("from,to\nZA,NA\nZA,\n", "--missing ''", |file| file.with_missing([""]), "ZA>NA"),
        ("mentor,student\nann,bob\ncy,di\n", "--header", |file| file.with_header(true), "ann>bob cy>di"),
        ("from,to\nann,bob\n% Arabica,ann\n", "--comments", |file| file.with_comments(false), "ann>bob % Arabica>ann"),
        ("from,to\na,b\nTotal,1\n", "--categories-on-edges", |file| file.with_categories(["from"]), "a>b Total>1"),
    ];
    for (text, flag, state, expected) in cases {
        let error = edges_with(text, |file| file).expect_err(text);
        assert!(error.contains(flag) && error.contains("`with_"), "{error}");
        assert_eq!(listing(&edges_with(text, state).unwrap()), expected);
    }
    assert!(edges(",a,b,c\na,0,1,0\nb,1,0,1\nc,0,0,0\n").contains("adjacency matrix"));
}

#[test]
fn an_id_in_two_columns_of_different_things_is_two_nodes() {
    let types = |text: &str| edges_with(text, |file| file).map(|graph| node_types(&graph));
    for (text, expected) in [
        ("userId,movieId,rating\n1,1,4.0\n1,3,2.5\n2,1,5.0\n", "user:2 movie:2"),
        ("Customer ID;Product ID\n1;1\n", "customer:1 product:1"),
        (":START_ID(Shop),:END_ID(Trade)\n1,1\n", "Shop:1 Trade:1"),
        ("% bip unweighted\n1 1\n1 2\n", "left:1 right:2"),
        ("user,item\nu1,i1\n", "node:2"),
        ("user_id,friend_id\n1,2\n2,1\n", "node:2"),
        ("from_user_id,to_user_id\n1,2\n2,1\n", "node:2"),
    ] {
        assert_eq!(types(text).unwrap(), expected, "{text:?}");
    }
    let unknown = "ship_id,port_id\n1,2\n2,1\n";
    assert!(types(unknown).unwrap_err().contains("--node-types ship,port"));
    let stated = |ends: [&str; 2]| {
        node_types(&edges_with(unknown, |file| file.of_relation((ends[0], "edge", ends[1]))).unwrap())
    };
    assert_eq!([stated(["ship", "port"]), stated(["node"; 2])], ["ship:2 port:2", "node:2"]);
}

#[test]
fn columns_that_are_named_as_the_types_are_the_ends() {
    for header in ["merchant,account", "Merchant ID,account_id", "merchant,holder"] {
        let text = format!("{header}\nm1,a1\nm1,a2\nm1,a3\n");
        let graph = edges_with(text, |file| file.of_relation(("account", "pays", "merchant")));
        assert_eq!(node_types(&graph.unwrap()), "account:3 merchant:1");
    }
}

#[test]
fn an_index_is_not_the_id() {
    for index in ["index", "", "Unnamed: 0", "level_0"] {
        let graph = joined("0 1\n1 2\n", &format!("{index},paper,age\n0,2,20\n1,0,40\n2,1,60\n")).unwrap();
        assert_eq!(floats(graph.nodes().fields(), "age"), [40.0, 60.0, 20.0]);
    }
    let error = joined("0 1\n1 2\n", "row,paper\n0,2\n1,0\n2,1\n").unwrap_err();
    assert!(error.contains("\"row\", \"paper\"") && error.contains("--id"), "{error}");
}

#[test]
fn na_is_a_node_or_a_category_where_the_table_shows_it() {
    assert_eq!(listing(&joined("from,to\nZA,NA\n", "id,x\nZA,1\nNA,2\n").unwrap()), "ZA>NA");
    let classes = |[a, b]: [&str; 2], state: fn(NodeFile) -> NodeFile| {
        let graph = joined_with("0 1\n1 2\n", &format!("id,y\n0,{a}\n1,NA\n2,{b}\n"), state)?;
        Ok::<_, String>(texts(graph.nodes().fields(), "y").join(" "))
    };
    assert_eq!(classes(["EU", "AS"], |file| file).unwrap(), "EU NA AS");
    assert_eq!(classes(["cat", "dog"], |file| file).unwrap(), "cat  dog");
    assert_eq!(classes(["YES", "NO"], |file| file).unwrap(), "YES  NO");
    assert!(classes(["EMEA", "APAC"], |file| file).unwrap_err().contains("--missing"));
    assert_eq!(classes(["EU", "none"], |file| file.with_missing(["none"])).unwrap(), "EU NA ");
}

#[test]
fn a_footer_is_no_node() {
    for (edges, nodes) in
        [("0 1\n", "id,x\n0,1\n1,2\nSource: a survey,\n"), ("from,to\na,b\n", "id,x\na,1\nb,2\nGrand Total,3\n")]
    {
        assert!(joined(edges, nodes).unwrap_err().starts_with("n.csv, line 4: "));
        assert_eq!(joined_with(edges, nodes, |file| file.with_categories(["id"])).unwrap().num_nodes(), 3);
    }
}

#[test]
fn numbers_as_spreadsheets_format_them() {
    let values = |between: char, [a, b]: [&str; 2], mark: Option<DecimalMark>| {
        let nodes = format!("id{between}x\n0{between}{a}\n1{between}{b}\n");
        let graph = joined_with("0 1\n", &nodes, |file| mark.into_iter().fold(file, NodeFile::with_decimal_mark))?;
        Ok::<_, String>(floats(graph.nodes().fields(), "x"))
    };
    for (between, cells, expected) in [
        (',', ["$1.50", "-$2.00"], [1.5, -2.0]),
        (',', ["5%", "12.5%"], [0.05, 0.125]),
        (',', ["(4)", "3"], [-4.0, 3.0]),
        (';', ["1.250,50 €", "3,00 €"], [1250.5, 3.0]),
        (';', ["1.250.000", "1.250"], [1_250_000.0, 1250.0]),
        (',', ["1.250", "0.500"], [1.25, 0.5]),
    ] {
        assert_eq!(values(between, cells, None).unwrap(), expected);
    }
    for between in [';', '\t'] {
        assert!(values(between, ["950", "1.250"], None).unwrap_err().contains("--decimal"));
        assert_eq!(values(between, ["950", "1.250"], Some(DecimalMark::Comma)).unwrap(), [950.0, 1250.0]);
    }
    assert!(values(',', ["$1", "€1"], None).unwrap_err().contains("one unit"));
    assert!(values(',', ["0:30", "1:30"], None).unwrap_err().contains("--categories"));
}

#[test]
fn lists_of_one_length_keep_their_order() {
    let features = |json, role: Option<Role>| {
        let graph = joined_with("0 1\n", json, |file| role.into_iter().fold(file, NodeFile::with_lists))?;
        Ok::<_, String>(floats(graph.nodes().fields(), Role::Features))
    };
    assert_eq!(features(r#"{"0": [1, 0], "1": [0, 1]}"#, None).unwrap(), [1.0, 0.0, 0.0, 1.0]);
    assert_eq!(features(r#"{"0": [3, 3], "1": [0, 7]}"#, None).unwrap(), [3.0, 3.0, 0.0, 7.0]);
    let open = r#"{"0": [3, 9], "1": [4, 7]}"#;
    assert!(features(open, None).unwrap_err().contains("--lists"));
    assert_eq!(features(open, Some(Role::Features)).unwrap(), [3.0, 9.0, 4.0, 7.0]);
}
