//! Detects the format of a data set's file or folder, and prints a summary of its contents.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use burn_gnn::data::{self, Contents, Field, Fields, Format, GraphData, Note, Role, Split, StoreWriter};
use clap::Parser;
use serde_json::{Value, json};

use crate::{
    Failure, schema_file,
    table_flags::{NodeFlags, TableFlags},
};

/// Detects the format of a data set's file or folder, and prints a summary of its contents.
#[derive(Parser)]
pub struct Inspect {
    /// The data set's file or folder. By default a synthetic graph is generated
    path: Option<PathBuf>,
    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,
    /// Print the edges as they were read, one per line: the source and target ids, followed by any relation, weight and
    /// time
    #[arg(long, conflicts_with = "json")]
    edges_out: bool,
    /// A node table to join to the edge list. If there are several node types, put the table's type before the file
    /// name
    #[arg(long, value_name = "[TYPE=]FILE", requires = "path")]
    nodes: Vec<PathBuf>,
    /// The column with the node ids in each table of --nodes
    #[arg(long, value_name = "COLUMN", requires = "nodes")]
    id: Option<String>,
    /// Columns of --nodes to read as categorical, even if they look like numbers or dates. A column of ids is then
    /// taken exactly as it is written
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "nodes")]
    categories: Vec<String>,
    /// The schema of a folder of tables. By default, such a folder is read with the schema that `train` would propose
    #[arg(long, value_name = "FILE", requires = "path", conflicts_with_all = ["nodes", "store"])]
    schema: Option<PathBuf>,
    /// Convert the graph to an on-disk graph store in this folder, and print a summary of the store
    #[arg(long, value_name = "FOLDER", requires = "path")]
    store: Option<PathBuf>,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    node_tables: NodeFlags,
}

/// The text output shows this many notes for each file. Beyond that, as for a wide table, it shows only warnings.
const SHOWN_NOTES: usize = 40;

/// A list of edges as `(relation, source, target)`, and their fields.
type Listed<'a> = (Vec<(u32, u32, u32)>, &'a Fields);

/// Every edge that was read. For a link prediction data set, these are the links of all splits.
fn edges(contents: &Contents) -> Vec<Listed<'_>> {
    if let Contents::Links(dataset) = contents {
        return Split::ALL
            .map(|split| (dataset.links(split).triples().into(), dataset.links(split).fields()))
            .into();
    }
    let sets = (0..).zip(contents.graph().edge_sets());
    sets.map(|(number, set)| {
        let codes = set.fields().get(Role::Relations).and_then(Field::as_codes);
        let triples = set
            .topology()
            .edges()
            .enumerate()
            .map(|(edge, (source, target))| (codes.map_or(number, |codes| codes[edge]), source, target));
        (triples.collect(), set.fields())
    })
    .collect()
}

fn write_edges(graph: &GraphData, edges: &[Listed], out: &mut impl Write) -> io::Result<()> {
    let relations = graph.relations();
    let has_relations =
        relations.len() > 1 || graph.edge_sets().iter().any(|set| set.fields().get(Role::Relations).is_some());
    for (triples, fields) in edges {
        let weights = fields.get(Role::Weights).or(fields.get("weight")).and_then(Field::as_floats);
        let times = fields.get(Role::Times).and_then(Field::as_numbers);
        for (edge, &(relation, source, target)) in triples.iter().enumerate() {
            let [from, to] = graph.relation_ends(relation as usize).map(|set| &graph.node_sets()[set]);
            write!(out, "{}\t{}", from.id(source as usize), to.id(target as usize))?;
            if has_relations {
                write!(out, "\t{}", relations[relation as usize].name())?;
            }
            weights.iter().try_for_each(|weights| write!(out, "\t{}", weights[edge]))?;
            times.iter().try_for_each(|times| write!(out, "\t{}", times[edge]))?;
            writeln!(out)?;
        }
    }
    Ok(())
}

fn summary(contents: &Contents, edges: Vec<Listed>) -> Vec<(&'static str, Value)> {
    let graph = contents.graph();
    let mut triples = edges
        .into_iter()
        .map(|(triples, _)| triples)
        .reduce(|all, more| [all, more].concat())
        .unwrap_or_default();
    // The out-degree and the in-degree of each node of each type.
    let mut degrees: Vec<_> = graph.node_sets().iter().map(|set| vec![[0u32; 2]; set.count()]).collect();
    let (count, mut self_loops) = (triples.len(), 0);
    for &(relation, source, target) in &triples {
        let [from, to] = graph.relation_ends(relation as usize);
        degrees[from][source as usize][0] += 1;
        degrees[to][target as usize][1] += 1;
        self_loops += usize::from((from, source) == (to, target));
    }
    triples.sort_unstable();
    triples.dedup();
    let most = |end: usize| degrees.iter().flatten().map(|degrees| degrees[end]).max().unwrap_or(0);
    let described = |fields: &mut dyn Iterator<Item = &Fields>| {
        Vec::from_iter(fields.flat_map(Fields::iter).map(|(role, field)| format!("{role}: {field:?}")))
    };
    let mut lines = vec![
        ("graphs", json!(if let Contents::Graphs(dataset) = contents { dataset.num_graphs() } else { 1 })),
        ("nodes", json!(graph.num_nodes())),
        ("node_types", Value::from_iter(graph.node_sets().iter().map(|set| (set.name(), set.count())))),
        ("edges", json!(count)),
        ("relations", json!(graph.num_relations())),
        ("mean_degree", json!(count as f64 / graph.num_nodes().max(1) as f64)),
        ("max_in_degree", json!(most(1))),
        ("max_out_degree", json!(most(0))),
        ("isolated_nodes", json!(degrees.iter().flatten().filter(|degrees| **degrees == [0; 2]).count())),
        ("duplicates", json!(count - triples.len())),
        ("self_loops", json!(self_loops)),
        ("node_fields", json!(described(&mut graph.node_sets().iter().map(|set| set.fields())))),
        ("edge_fields", json!(described(&mut graph.edge_sets().iter().map(|set| set.fields())))),
    ];
    let (labels, splits) = match contents {
        Contents::Nodes(dataset) => (Some(dataset.labels()), Split::ALL.map(|split| dataset.split(split).len())),
        Contents::Graphs(dataset) => (Some(dataset.labels()), Split::ALL.map(|split| dataset.split(split).len())),
        Contents::Links(dataset) => (None, Split::ALL.map(|split| dataset.links(split).len())),
        _ => (None, [0; 3]),
    };
    lines.extend(labels.map(|labels| ("labels", json!(format!("{labels:?}")))));
    lines.extend(
        ["train", "valid", "test"]
            .into_iter()
            .zip(splits.map(Value::from))
            .filter(|_| splits != [0; 3]),
    );
    if let Contents::Links(dataset) = contents {
        let leaked = dataset.leaked_links(Split::Valid) + dataset.leaked_links(Split::Test);
        lines.push(("leaked_links", leaked.into()));
    }
    lines
}

/// Reads a graph or a database, and also returns the name of its format.
fn read(args: &Inspect, path: &Path) -> Result<(String, Contents, Vec<Note>), Failure> {
    let schema = match &args.schema {
        Some(file) => schema_file::read(file)?,
        None => match read_graph(args, path) {
            Ok((format, contents, notes)) => {
                let warnings = notes.iter().filter(|note| note.is_warning && (args.edges_out || args.json));
                warnings.for_each(|warning| eprintln!("warning: {warning}"));
                return Ok((format.to_string(), contents, notes));
            }
            Err(cause) if args.store.is_some() || !args.nodes.is_empty() => return Err(cause),
            Err(cause) => schema_file::of_database(path, &args.tables).ok_or(cause)?,
        },
    };
    let database = args.tables.database_reader(path).read(&schema)?;
    Ok(("database".into(), Contents::Graph(database.graph().clone()), database.notes().into()))
}

fn read_graph(args: &Inspect, path: &Path) -> Result<(Format, Contents, Vec<Note>), Failure> {
    let mut reader = args.tables.reader(path);
    for given in &args.nodes {
        let typed = given.to_str().filter(|_| !given.exists()).and_then(|text| text.split_once('='));
        let path = typed.map_or(given.as_path(), |(_, path)| path.as_ref());
        let file = args
            .node_tables
            .node_file(path, args.id.as_ref(), &args.tables)
            .with_categories(&args.categories);
        reader = reader.with_nodes(match typed {
            Some((node_type, _)) => file.of_type(node_type),
            None => file,
        });
    }
    let Some(folder) = &args.store else {
        let reading = reader.read()?;
        return Ok((reading.format, reading.contents, reading.notes));
    };
    let store = StoreWriter::create(folder)?;
    let reading = reader.read_for(&store)?;
    let Contents::Graph(graph) = &reading.contents else {
        return Err("--store saves only a single graph, and would lose this data set's labels or splits".into());
    };
    store.finish(graph)?;
    Ok((Format::Store, Contents::Graph(data::read_store(folder)?), reading.notes))
}

fn write_text(lines: &[(&str, Value)], notes: &[Note], out: &mut impl Write) -> io::Result<()> {
    for (name, value) in lines {
        writeln!(out, "{:16}{}", name.replace('_', " "), value.as_str().map_or(value.to_string(), String::from))?;
    }
    for own in notes.chunk_by(|a, b| a.path == b.path) {
        writeln!(out, "\n{}", own[0].path.display())?;
        let shown = Vec::from_iter(own.iter().enumerate().filter(|(at, note)| *at < SHOWN_NOTES || note.is_warning));
        shown.iter().try_for_each(|(_, note)| writeln!(out, "  {}", note.text))?;
        if shown.len() < own.len() {
            writeln!(out, "  and {} more, which --json lists", own.len() - shown.len())?;
        }
    }
    Ok(())
}

fn run(args: &Inspect) -> Result<(), Failure> {
    let (format, contents, notes) = match &args.path {
        Some(path) => read(args, path)?,
        None => ("generated".into(), Contents::Nodes(data::generate_communities(3000, 0)?), Vec::new()),
    };
    let warnings = Vec::from_iter(notes.iter().filter(|note| note.is_warning).map(Note::to_string));
    let (edges, mut out) = (edges(&contents), BufWriter::new(io::stdout().lock()));
    let lines = |edges| [vec![("format", json!(format))], summary(&contents, edges)].concat();
    let written = if args.edges_out {
        write_edges(contents.graph(), &edges, &mut out)
    } else if args.json {
        let of_notes = [("notes", Value::from_iter(notes.iter().map(Note::to_string))), ("unused", json!(warnings))];
        writeln!(out, "{}", Value::from_iter(lines(edges).into_iter().chain(of_notes)))
    } else {
        write_text(&lines(edges), &notes, &mut out)
    };
    match written.and_then(|()| out.flush()) {
        // The reader closed the pipe, as `head` does.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        done => Ok(done?),
    }
}

impl Inspect {
    /// Reads the data, and prints the summary.
    pub fn run(&self) -> Result<(), Failure> {
        run(self)
    }
}
