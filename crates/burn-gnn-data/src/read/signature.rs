//! Detects a file's format from its first bytes.

use crate::{DataError, file::Input};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Signature {
    /// Any text that is none of the others.
    Text,
    Json,
    Markup,
    GraphMl,
    MatrixMarket,
    Npy,
    Zip,
    Safetensors,
    Parquet,
    Arrow,
    /// An unsupported format: its name, and advice on how to convert it.
    Foreign(&'static str, &'static str),
}
use Signature::Foreign;

const UNPACK: &str = "unpack it, or compress it with gzip instead";
const FROM_PYTHON: &str = "load it in Python, and write it with `examples/pyg_export.py` or as Parquet";

const BINARY: [(&[u8], Signature); 12] = [
    (b"\x93NUMPY", Signature::Npy),
    (b"PK\x03\x04", Signature::Zip),
    (b"PAR1\x15", Signature::Parquet),
    (b"ARROW1\0\0", Signature::Arrow),
    (b"\xff\xff\xff\xff", Signature::Arrow),
    (b"\xfd7zXZ", Foreign("compressed with xz", UNPACK)),
    (b"\x28\xb5\x2f\xfd", Foreign("compressed with Zstandard", UNPACK)),
    (b"7z\xbc\xaf", Foreign("a 7z archive", UNPACK)),
    (b"\x89HDF", Foreign("HDF5", FROM_PYTHON)),
    (
        b"MATLAB 5.0",
        Foreign("a MATLAB file", "load it with `scipy.io.loadmat`, and write it with `scipy.sparse.save_npz`"),
    ),
    (b"SQLite format 3", Foreign("an SQLite database", "export its tables as CSV")),
    (b"\xd0\xcf\x11\xe0", Foreign("an Excel workbook", "save it as CSV")),
];

impl Signature {
    pub fn of(input: &Input) -> Result<Self, DataError> {
        let start = input.start()?;
        if let Some((_, signature)) = BINARY.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Ok(*signature);
        }
        Ok(match start[..] {
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, ..] => Foreign("compressed with bzip2", UNPACK),
            // This comes before pickles, because the header length of a safetensors file may start with the same bytes
            // as a pickle.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            [0x80, 2..=5, ..] => Foreign("a Python pickle, which is never loaded", FROM_PYTHON),
            _ => Self::of_text(&input.head(1 << 12)?.trim_start().to_lowercase()),
        })
    }

    fn of_text(text: &str) -> Self {
        let lines = || {
            text.lines()
                .map(str::trim)
                .filter(|line| !line.starts_with(['%', '#']) && !line.is_empty())
        };
        let first = lines().next().unwrap_or_default();
        let is_gml = |line: &str| line.strip_prefix("graph").is_some_and(|rest| matches!(rest.trim(), "" | "["));
        let is_markup = ["<?", "<!", "<html", "<graphml", "<gexf"].iter().any(|opening| text.starts_with(opening));
        match text {
            _ if text.starts_with('%') && text.trim_start_matches('%').starts_with("matrixmarket") => {
                Self::MatrixMarket
            }
            _ if is_markup && text.contains("<graphml") => Self::GraphMl,
            _ if is_markup && text.contains("<gexf") => {
                Foreign("GEXF", "convert it with NetworkX: `write_graphml(read_gexf(path), out)`")
            }
            _ if is_markup => Self::Markup,
            _ if text.starts_with(['{', '[']) => Self::Json,
            _ if first.starts_with("*vertices") || first.starts_with("*network") => {
                Foreign("Pajek", "convert it with NetworkX: `write_graphml(read_pajek(path), out)`")
            }
            _ if lines().take(3).any(is_gml) && text.contains('[') => {
                Foreign("GML", "convert it with NetworkX: `write_graphml(read_gml(path, label=\"id\"), out)`")
            }
            _ if first.contains("graph ") && first.ends_with('{') => {
                Foreign("Graphviz DOT", "convert it with NetworkX: `write_graphml(nx_pydot.read_dot(path), out)`")
            }
            _ => Self::Text,
        }
    }

    pub fn why_it_is_no_table(self) -> String {
        match self {
            Foreign(what, way_out) => format!("this is {what}; {way_out}"),
            Self::Zip => format!(
                "this is a zip archive, a workbook or a PyTorch file; unpack it, save it as CSV, or {FROM_PYTHON}"
            ),
            Self::Parquet | Self::Arrow => {
                format!("this is {self:?}, which needs the Cargo feature `parquet`")
            }
            Self::Markup => "expected a table, but this looks like HTML or XML".into(),
            Self::Json => "expected a table, but this looks like JSON".into(),
            other => format!("expected a table, but this is {other:?}; give it to `read` (or `--data`) by itself"),
        }
    }
}
