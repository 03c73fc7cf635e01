//! Edge lists, as people save them.

use burn_gnn_data::{DecimalMark, EdgeFile, GraphData, GraphReader, read};

use crate::{folder, gzip, listing, message};

pub fn edges_with(text: impl AsRef<[u8]>, state: impl FnOnce(EdgeFile) -> EdgeFile) -> Result<GraphData, String> {
    let folder = folder(&[("e.csv", text)]);
    GraphReader::new()
        .with_edges(state(EdgeFile::new(folder.path().join("e.csv"))))
        .read()
        .map_err(|error| message(error, folder.path()))
}

pub fn edges(text: impl AsRef<[u8]>) -> String {
    edges_with(text, |file| file).map_or_else(|error| error, |graph| listing(&graph))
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
            let tops = ["", "# made by hand, \"today\n", "% one\n% two\n\n", "Friends of the year\n\n", "\n\n"];
            for (header, top) in headers.into_iter().flat_map(|header| tops.map(|top| (header, top))) {
                for (has_quotes, has_commas, newline) in
                    [(false, false, "\n"), (true, false, "\r\n"), (false, true, "\r"), (true, true, "\n\n")]
                {
                    let cell = |cell: &str| match if has_commas { cell.replace('.', ",") } else { cell.into() } {
                        cell if has_quotes || (cell.contains(',') && delimiter.contains(',')) => {
                            format!("\"{cell}\"")
                        }
                        cell => cell,
                    };
                    let lines: Vec<String> =
                        header.iter().chain(&rows).map(|row| row.map(cell).join(delimiter)).collect();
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
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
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
        ("My network,,\n,,\nsource,target,\n5,6,\n,,\n6,7,\n", "5>6 6>7"),
        ("My graph\na b\n5 6\n6 7\n", "5>6 6>7"),
        ("source,target\na,b\nsource,target\nb,c\n", "a>b b>c"),
        ("author,paper\na1,p1\na2,p1\n", "a1>p1 a2>p1"),
        ("New York,Los Angeles\nSan Jose,New York\n", "New York>Los Angeles San Jose>New York"),
        ("#rust,#burn\n# a comment\n#burn,gnn\n", "#rust>#burn #burn>gnn"),
        ("\"a, \"\"b\"\"\",c\n\"Al\" Y,c\n", "a, \"b\">c \"Al\" Y>c"),
        ("ann\tknows\tbob\nbob\tlikes\tcy\n", "ann>bob:knows bob>cy:likes"),
        ("ann,bob,knows\nbob,cy,likes\n", "ann>bob:knows bob>cy:likes"),
        ("01 is_a 02\n02 is_a 03\n", "01>02:is_a 02>03:is_a"),
        ("1,milk,5\n2,eggs,5\n", "1>milk*5 2>eggs*5"),
        ("1 2 0.5 1700000001\n", "1>2*0.5@1700000001"),
        ("1,2,1970-01-02\n2,3,1970-01-01T02:00:00+01:00\n", "1>2@86400 2>3@3600"),
        ("from;to;weight\n1;2;1.234,5\n2;3;1,000\n", "1>2*1234.5 2>3*1"),
        ("from,to,weight\n1,2,\"1,234.5\"\n2,3,\"1,000\"\n", "1>2*1234.5 2>3*1000"),
        ("source,target\n", ""),
        ("User A,User B\nann,bob\n", "ann>bob"),
        ("gene1,gene2\ngene3,gene4\n", "gene1>gene2 gene3>gene4"),
        ("1,2.0\n2,12.0\n", "1>2 2>12"),
        ("1.000e+00 1.200e+01\n", "1>12"),
        ("a,250\na,250.0\na,250.00\n", "a>250 a>250.0 a>250.00"),
    ] {
        assert_eq!(edges(text), expected, "{text:?}");
    }
}

#[test]
fn ids_are_text_and_come_back() {
    let graph = edges_with("10 200\r\n200 31", |file| file).unwrap();
    assert_eq!((graph.num_nodes(), crate::pairs(&graph)), (3, vec![(0, 2), (2, 1)]));
    assert_eq!((graph.nodes().position("31"), graph.nodes().position("32")), (Some(1), None));
    for text in ["9007199254740992 9007199254740993", "7 007", "-1 5000000"] {
        let graph = edges_with(text, |file| file).unwrap();
        assert_eq!((graph.num_nodes(), listing(&graph)), (2, text.replace(' ', ">")));
    }
}

#[test]
fn what_is_wrong_or_ambiguous_is_named_with_its_line() {
    let ring = String::from_iter((b'a'..=b'j').map(|id| format!("{},{}\n", char::from(id), char::from(id + 1))));
    for (text, expected) in [
        (&b"1,2\n\n3\n4,5\n"[..], "e.csv, line 3: expected 2 columns, but \"3\" has 1 column"),
        (b"1,2,3\r\n4,5\r\n5,6\r\n", "e.csv, line 1: expected 2 columns"),
        (b"ann,bob\nbob,cy,1\ncy,di,2\n", "e.csv, line 1: expected 3 columns"),
        (b"1,2\n3,\n", "e.csv, line 2: a node's id is empty"),
        (b"1,2\n#REF!,3\n3,4\n", "e.csv, line 2: the id \"#REF!\" is a spreadsheet's error"),
        (b"1,2\n2,1.23E+15\n", "e.csv, line 2: the id \"1.23E+15\" was rounded"),
        (b"source,target\na,\"b\nc,d\n", "e.csv, line 2: a quote is opened and not closed"),
        (
            b"source,target,weight\n1,2,1\n2,3,heavy\n",
            "e.csv, line 3: in column \"weight\", expected a number, found \"heavy\"",
        ),
        (b"source,target,weight\n1,2,1\n2,3,\n", "e.csv, line 3: in column \"weight\", expected a weight"),
        (b"source,target,weight\n1,2,1e99\n", "e.csv, line 2: in column \"weight\", expected a weight"),
        (
            b"source\ttarget\tweight\n1\t2\t1,234\n",
            "e.csv, line 2: in column \"weight\", the comma in \"1,234\" may mark decimals or thousands",
        ),
        (
            b"source;target;weight\n1;2;1,5\n2;3;2.5\n",
            "e.csv, line 3: in column \"weight\", \"2.5\" has another decimal mark",
        ),
        (b"source,target,time\n1,2,01/02/2024\n", "e.csv, line 2: in column \"time\", expected a time"),
        (b"1,2,01/02/2024\n2,3,02/02/2024\n", "e.csv, line 1: in column \"3\", expected a time"),
        (b"source,target,met\n1,2,01/02/2024\n", "e.csv, line 2: in column \"met\", expected a time"),
        (b"1,2\n2,3\nsource,target\n", "e.csv, line 1: this row is above the header on line 3"),
        (b"1,2\n2,3\n3,4\n4,5\nsource,target\n", "e.csv, line 5: this looks like a header"),
        (b"1,2\ncaf\xe9,3\n", "e.csv, line 2: this is not text in UTF-8"),
        (b"1 2 3 4 5\n", "e.csv: cannot tell what its 5 columns are"),
        (b"<!DOCTYPE html>\n<p>a, b</p>", "e.csv: expected a table"),
        (b"\n# nothing\n", "e.csv: it has no edges"),
        (&gzip(b"1,2\n2,3\n")[..20], "e.csv: it is damaged or cut short"),
        (format!("boss,minion\n{ring}").as_bytes(), "e.csv, line 1: this may be a header"),
    ] {
        assert!(edges(text).starts_with(expected), "{} for {:?}", edges(text), String::from_utf8_lossy(text));
    }
}

#[test]
fn what_is_stated_settles_it() {
    let listed = |text: &str, state: fn(EdgeFile) -> EdgeFile| listing(&edges_with(text, state).unwrap());
    assert_eq!(listed("x,y\na,b\n", |file| file.with_header(true)), "a>b");
    assert_eq!(listed("source,target\n1,2\n", |file| file.with_header(false)), "source>target 1>2");
    assert_eq!(listed("1\t2\t1,234\n", |file| file.with_decimal_mark(DecimalMark::Comma)), "1>2*1.234");
    assert_eq!(listed("1:2\n", |file| file.with_delimiter(':')), "1>2");
    assert_eq!(listed("1 0 2\n", |file| file.with_relations("2")), "1>2:0");
    assert_eq!(listed("Paid,Payer,When\nb,a,7\n", |file| file.with_ends("payer", "PAID").with_times("when")), "a>b@7");
}

#[test]
fn a_file_over_the_limit_is_refused_unread() {
    let folder = folder(&[("e.csv", "")]);
    let path = folder.path().join("e.csv");
    std::fs::File::create(&path).unwrap().set_len((1 << 31) + 1).unwrap();
    assert!(read(&path).unwrap_err().to_string().ends_with("over the limit of 2147483648"));
    assert!(edges(",".repeat(1 << 21)).contains("over the limit of 1048576 columns"));
}
