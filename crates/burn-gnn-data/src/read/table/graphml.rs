//! GraphML, as a table of its edges or of its nodes, with a column for each key.

use std::borrow::Cow;

use foldhash::HashMap;
use roxmltree::{Document, Node};

use super::{Declared, Expected, Rows, Source, Visit};
use crate::{
    DataError,
    error::{ensure, quoted},
    file::{Input, blame, blame_line},
    limits::dense_values,
};

/// Each row with its line, and the cells in which it differs from the defaults.
struct Elements {
    defaults: Vec<String>,
    rows: Vec<(usize, Vec<(usize, String)>)>,
}

impl Rows for Elements {
    fn scan(&self, visit: Visit) -> Result<(), DataError> {
        for (line, own) in &self.rows {
            let mut cells = Vec::from_iter(self.defaults.iter().map(Cow::from));
            own.iter().for_each(|(column, cell)| cells[*column] = cell.into());
            if !visit(*line, &cells)? {
                break;
            }
        }
        Ok(())
    }
}

pub(super) fn open(input: &Input, expected: &Expected) -> Result<Source, DataError> {
    let (path, text) = (&input.path, input.text()?);
    let document = Document::parse(&text)
        .map_err(|error| blame_line(path, error.pos().row as usize)(format!("it is not valid XML: {error}")))?;
    let root = document.root_element();
    let graphs = children(root, "graph").count();
    ensure!(graphs == 1, blame(path), "it has {graphs} graphs; save each graph in its own file");
    ensure!(
        !root.descendants().any(|node| node.has_tag_name("hyperedge")),
        blame(path),
        "it has hyperedges, which are not read"
    );

    let (tag, fixed) = match expected.is_of_edges {
        true => ("edge", &["source", "target", "direction"][..]),
        false => ("node", &["id"][..]),
    };
    let mut header = Vec::from_iter(fixed.iter().map(|name| name.to_string()));
    let (mut types, mut defaults) = (vec![Declared::Text; fixed.len()], vec![String::new(); fixed.len()]);
    // A key without a name holds drawing data, and gets no column.
    let mut columns = HashMap::<&str, Option<usize>>::default();
    for key in children(root, "key").filter(|key| key.attribute("for").is_none_or(|own| own == tag || own == "all")) {
        let name = key.attribute("attr.name");
        // NetworkX writes two keys for an attribute that has both integers and floats.
        let earlier = header
            .iter()
            .skip(fixed.len())
            .position(|own| Some(&**own) == name)
            .map(|at| at + fixed.len());
        columns.insert(key.attribute("id").unwrap_or_default(), name.map(|_| earlier.unwrap_or(header.len())));
        let Some(name) = name.filter(|_| earlier.is_none()) else {
            continue;
        };
        let is_number = matches!(key.attribute("attr.type"), Some("int" | "long" | "float" | "double"));
        let default = children(key, "default").find_map(|default| default.text());
        header.push(name.into());
        types.push(if is_number { Declared::Numbers } else { Declared::Text });
        defaults.push(default.unwrap_or(if name == "weight" && tag == "edge" { "1" } else { "" }).trim().into());
    }

    let (mut rows, mut line, mut counted) = (Vec::new(), 1, 0);
    for element in root.descendants().filter(|node| node.has_tag_name(tag)) {
        line += text[counted..element.range().start].matches('\n').count();
        counted = element.range().start;
        let of_attribute = |&name: &&str| match name {
            "direction" => direction(element),
            _ => element.attribute(name).unwrap_or_default(),
        };
        let mut cells = Vec::from_iter(fixed.iter().map(of_attribute).map(String::from).enumerate());
        for data in children(element, "data") {
            let key = data.attribute("key").unwrap_or_default();
            let undeclared = || blame_line(path, line)(format!("the key {} is not declared for {tag}s", quoted(key)));
            let column = columns.get(key).ok_or_else(undeclared)?;
            cells.extend(column.map(|column| (column, data.text().unwrap_or_default().trim().into())));
        }
        rows.push((line, cells));
    }
    let entries = rows.iter().map(|(_, cells)| cells.len()).sum();
    dense_values(rows.len(), header.len(), entries).map_err(blame(path))?;
    let source = Source::named(Elements { defaults, rows }, header, format!("the {tag}s of a GraphML file"));
    Ok(Source { types: Some(types), has_ids_first: true, ..source })
}

fn children<'a>(parent: Node<'a, 'a>, tag: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    parent.children().filter(move |child| child.has_tag_name(tag))
}

/// Returns an edge's direction, spelled as in Gephi's tables.
fn direction(edge: Node) -> &'static str {
    let by_default = || edge.parent().and_then(|graph| graph.attribute("edgedefault")) != Some("undirected");
    let is_directed = edge.attribute("directed").map_or_else(by_default, |own| matches!(own, "true" | "1"));
    if is_directed { "directed" } else { "undirected" }
}
