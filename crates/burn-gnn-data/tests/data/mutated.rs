//! Damaged files give a small graph or an error that names a file, and never a panic.

use burn_gnn_data::{DataError, GraphReader, read};
use proptest::{collection::vec, prelude::*, sample::Index, sample::select};

use crate::{arrays, folder, formats, listing, seeded};

/// The place, the number of bytes to remove, and what to put there.
pub fn edits() -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let tokens = [
        "",
        ",",
        ";",
        "\t",
        " ",
        "\n",
        "\r",
        "\"",
        "#",
        "%",
        "-",
        ".",
        "0",
        "7",
        "99999999999",
        "1e999",
        "nan",
        "\u{e9}",
        "\u{feff}",
        "source",
        "id",
    ];
    vec(
        (
            any::<Index>(),
            0..4usize,
            prop_oneof![4 => select(tokens.to_vec()).prop_map(Vec::from), 1 => vec(any::<u8>(), 1)],
        ),
        1..5,
    )
}

pub fn edited(mut bytes: Vec<u8>, edits: Vec<(Index, usize, Vec<u8>)>) -> Vec<u8> {
    for (at, removed, inserted) in edits {
        let at = at.index(bytes.len() + 1);
        bytes.splice(at..bytes.len().min(at + removed), inserted);
    }
    bytes
}

fn samples() -> Vec<Vec<(&'static str, Vec<u8>)>> {
    let tables = [
        ("edges.csv", "Title\n\nsource;target;weight;time;note\n1;2;0,5;2024-01-31;\"a;b\"\n2;3;1;2024-02-01;c\n"),
        ("nodes.csv", "id,x,label\n1,0.5,a\n2,,b\n3,2,a\n"),
        ("words.json", "{\"1\": [0, 2], \"2\": [], \"3\": [1]}"),
    ];
    let texts = [
        &formats::TU[..],
        &formats::OGB,
        &formats::TRIPLES,
        &formats::LINQS,
        &formats::RDF,
        &formats::MATRIX,
        &tables,
        &[("e.txt", "# a b\na r b\nb r c\n")],
        &[("e.txt", "1 2\n")],
        &[("e.txt", "1 2 {'weight': 4, 'a': [1]}\n2 3 {}\n")],
        &[("e.txt", "\"from\" \"to\"\n\"1\" 0 1\n\"2\" 1 2\n")],
        &[("e.txt", "user_id,item_id,price,features\n0,0,$1.50,1,2\n1,0,($2),3,4\n")],
        &[("edges.txt", "% sym\n1 2\n"), ("train.csv", "id\tx\n1\t[1, 2]\n"), ("test.csv", "id\tx\n2\t[3]\n")],
        &[("g.graphml", crate::dialects::GRAPHML)],
    ];
    let exported = |name| vec![(name, std::fs::read(crate::exported::fixture(name)).unwrap())];
    let arrays = [
        vec![("g.npy", arrays::integers("2, 3", &[0, 1, 2, 3, 4, 5]))],
        vec![("g.npz", arrays::npz(&arrays::sparse(b"csr")))],
        exported("nodes.safetensors"),
        exported("graphs.safetensors"),
        exported("links.safetensors"),
        exported("edges.parquet"),
        exported("edges.feather"),
    ];
    texts
        .iter()
        .map(|files| files.iter().map(|(name, text)| (*name, Vec::from(*text))).collect())
        .chain(arrays)
        .collect()
}

proptest! {
    #![proptest_config(seeded(6000))]

    #[test]
    fn any_format(mut files in select(samples()), file in any::<Index>(), edits in edits()) {
        let (_, bytes) = file.get_mut(&mut files);
        *bytes = edited(bytes.clone(), edits);
        match read(folder(&files).path()) {
            Ok((_, contents)) => prop_assert!(contents.graph().num_edges() < 20 && contents.graph().num_nodes() <= 1 << 24),
            Err(error) => prop_assert!(matches!(error, DataError::File { .. }), "{error}"),
        }
    }

    #[test]
    fn arrays_in_an_archive(member in 0..5usize, edits in edits()) {
        let mut members = arrays::sparse(b"csr");
        members[member].1 = edited(members[member].1.clone(), edits);
        match read(folder(&[("g.npz", arrays::npz(&members))]).path()) {
            Ok((_, contents)) => prop_assert_eq!(contents.graph().num_edges(), 2),
            Err(error) => prop_assert!(matches!(error, DataError::File { .. }), "{error}"),
        }
    }

    /// Whatever one row turns into, the rows after it are all there, or there is an error.
    #[test]
    fn a_damaged_row_takes_no_other_with_it(edits in edits(), has_header in any::<bool>()) {
        let text = [if has_header { &b"source,target\n"[..] } else { b"" }, b"1,2\n2,3\n", &edited(b"3,4".into(), edits), b"\n4,5\n5,6\n"].concat();
        if let Ok(graph) = GraphReader::new().with_edges(folder(&[("e.csv", text)]).path().join("e.csv")).read() {
            let listing = listing(&graph);
            prop_assert!(listing.starts_with("1>2 2>3 ") && listing.ends_with(" 4>5 5>6"), "{listing}");
        }
    }

    /// Against the `csv` crate's writer.
    #[test]
    fn any_ids_survive_being_written(ids in vec("[a-c\u{e9}][a-c ,;\"#|]{0,4}[a-c\"]", 2..12), delimiter in select(b",;\t".to_vec())) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["source", "target"]).unwrap();
        ids.windows(2).for_each(|pair| writer.write_record(pair).unwrap());
        let graph = GraphReader::new().with_edges(folder(&[("e.csv", writer.into_inner().unwrap())]).path().join("e.csv")).read().unwrap();
        prop_assert_eq!(listing(&graph), Vec::from_iter(ids.windows(2).map(|pair| pair.join(">"))).join(" "));
    }
}
