//! Tables and GraphML as other tools write them, and formats that are only named.

use burn_gnn_data::{Role, read};

use crate::{
    edge_lists::{edges, edges_with},
    floats, folder, listing, message,
    node_tables::joined,
    texts,
};

#[test]
fn edge_lists_of_other_tools() {
    for (text, expected) in [
        ("0 1 {}\n1 2 {}\n", "0>1 1>2"),
        ("a b {'weight': 0.5, 'note': \"it's, {\"}\nb c {}\n", "a>b*0.5 b>c*1"),
        ("Source,Target,Type,Weight\na,b,Undirected,3\nb,c,Directed,1\nc,c,Undirected,2\n", "a>b*3 b>a*3 b>c*1 c>c*2"),
        ("% sym unweighted\n% 1 2 2\n1\t2\n", "1>2 2>1"),
        ("% asym positive\n1 2 3 1700000000\n", "1>2*3@1700000000"),
        ("# Undirected graph: a.txt\n# FromNodeId\tToNodeId\n1\t2\n", "1>2 2>1"),
        ("\"a\" \"b\"\n\"1\" 5 6\n\"2\" 6 7\n", "5>6 6>7"),
        (",actor,partner\n0,ann,bob\n1,bob,cy\n", "ann>bob bob>cy"),
        (",Unnamed: 0,x,y\n0,0,5,6\n1,1,6,7\n", "5>6 6>7"),
        ("tx_id,payer,payee\n100,0,1\n", "0>1"),
        ("\u{feff}source,target\n1,2\n\u{feff}source,target\n2,3\n", "1>2 2>3"),
    ] {
        assert_eq!(edges(text), expected, "{text:?}");
    }
}

#[test]
fn lists_of_numbers_in_a_cell_are_features() {
    for cells in [["0,1,0", "1,1,2.5"], ["[0, 1, 0]", "[1, 1, 2.5]"], ["[0. 1. 0.]", "[1.  1.  2.5]"]] {
        let graph = joined("0 1\n", &format!("id\tx\n1\t{}\n0\t{}\n", cells[1], cells[0])).unwrap();
        let graph = graph.with_inputs(["x"]).unwrap();
        assert_eq!(floats(graph.nodes().fields(), Role::Features), [0.0, 1.0, 0.0, 1.0, 1.0, 2.5]);
    }
    let bags = joined("0 1\n", "id\tx\n0\t[2, 0]\n1\t[]\n").unwrap();
    assert_eq!(floats(bags.nodes().fields(), "x"), [1.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
    assert!(joined("0 1\n", "id\tx\n0\t0,1,0,0\n1\t0,1,0\n").unwrap_err().contains("one length"));

    let jodie = "user_id,item_id,timestamp,comma_separated_list_of_features\n0,0,1.0,0.5,2\n1,0,2.0,3,4\n";
    let graph = edges_with(jodie, |file| file).unwrap();
    assert_eq!(floats(graph.edges().fields(), "comma_separated_list_of_features"), [0.5, 2.0, 3.0, 4.0]);
}

pub const GRAPHML: &str = r#"<?xml version="1.0"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key id="z" for="node" attr.name="zip" attr.type="string"><default>NA</default></key>
  <key id="a" for="node" attr.name="age" attr.type="int"/>
  <key id="w" for="edge" attr.name="weight" attr.type="double"/>
  <key id="s" for="edge" attr.name="source_id" attr.type="long"/>
  <graph edgedefault="undirected">
    <node id="a &amp; b"><data key="z">007</data><data key="a">30</data></node>
    <node id="null"/>
    <node id="Total"/>
    <edge source="a &amp; b" target="null"><data key="w">0.5</data><data key="s">9</data></edge>
    <edge source="null" target="a &amp; b" directed="true"/>
  </graph>
</graphml>"#;

#[test]
fn graphml_keeps_its_types_and_directions() {
    let try_read = |text: &str| {
        let folder = folder(&[("g.xml", text)]);
        read(folder.path().join("g.xml")).map_err(|error| message(error, folder.path()))
    };
    let (_, contents) = try_read(GRAPHML).unwrap();
    assert_eq!(listing(contents.graph()), "a & b>null*0.5 null>a & b*0.5 null>a & b*1");
    let fields = contents.graph().nodes().fields();
    assert_eq!(texts(fields, "zip"), ["007", "NA", "NA"]);
    assert_eq!(format!("{:?}", floats(fields, "age")), "[30.0, NaN, NaN]");
    assert!(
        try_read(&GRAPHML.replace(">30<", ">old<"))
            .unwrap_err()
            .starts_with("g.xml, line 8: in column \"age\"")
    );
    assert!(try_read(&GRAPHML[..400]).unwrap_err().contains("not valid XML"));
}

#[test]
fn other_formats_are_named_with_a_way_to_convert_them() {
    for (start, name, way) in [
        (&b"graph\n[\n  node\n  [\n"[..], "GML", "read_gml"),
        (b"Creator \"x\"\ngraph [\n", "GML", "read_gml"),
        (b"*Vertices 4\n1 \"a\"\n", "Pajek", "read_pajek"),
        (b"<?xml version=\"1.0\"?><gexf>", "GEXF", "read_gexf"),
        (b"digraph G {\n a -> b\n}", "DOT", "read_dot"),
        (b"BZh91AY&SY", "bzip2", "unpack"),
        (b"\xfd7zXZ\0", "xz", "unpack"),
        (b"\x80\x04\x95", "pickle", "pyg_export.py"),
    ] {
        let error = edges(start);
        assert!(error.contains(name) && error.contains(way), "{error}");
    }
}
