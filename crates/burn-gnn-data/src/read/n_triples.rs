//! An N-Triples file as an edge list.

use std::path::Path;

use oxrdf::Term;
use oxttl::NTriplesParser;

use super::rows::{EdgeRows, NodeTypes};
use crate::{
    DataError, Field, Fields, Relation, Role,
    error::ensure,
    file,
    file::{Input, blame, blame_line},
};

pub fn is_n_triples(path: &Path) -> bool {
    file::name(path).ends_with(".nt")
}

pub(super) fn rows(
    input: &Input,
    sets: [usize; 2],
    types: &mut NodeTypes,
    relation: Relation,
) -> Result<EdgeRows, DataError> {
    let (path, text) = (&input.path, &input.text()?);
    let (mut ends, mut predicates, mut names) = ([Vec::new(), Vec::new()], Vec::new(), indexmap::IndexSet::new());
    // The parser is lenient because published graphs often have invalid IRIs.
    for triple in NTriplesParser::new().lenient().for_slice(text) {
        let triple = triple
            .map_err(|error| blame_line(path, error.location().start.line as usize + 1)(error.message().into()))?;
        for (end, term) in [triple.subject.into(), triple.object].into_iter().enumerate() {
            let id = match term {
                Term::NamedNode(iri) => iri.into_string(),
                other => other.to_string(),
            };
            ends[end].push(types[sets[end]].number(&id, 0).map_err(blame(path))?);
        }
        predicates.push(names.insert_full(triple.predicate.into_string()).0);
    }
    ensure!(!ends[0].is_empty(), blame(path), "it has no triples");
    let mut fields = Fields::new(ends[0].len());
    fields.insert(Role::Relations, Field::categories(predicates.iter().map(|&at| &*names[at]))?)?;
    Ok(EdgeRows { ends: ends.map(Into::into), fields, relation })
}
