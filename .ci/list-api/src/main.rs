//! Prints what users can name in the published crates, from a folder of rustdoc's JSON.

use std::{collections::HashSet, env, error::Error, path::Path};

use public_api::{Builder, PublicItem, tokens::Token};

const WHOLE: [&str; 3] = ["burn_gnn", "burn_gnn_data", "burn_gnn_check"];
/// Users reach only the items that the crates above re-export.
const PARTLY: [&str; 2] = ["burn_gnn_graph", "burn_gnn_kernels"];
/// These follow from private fields, and nobody relies on them.
const UNLISTED_TRAITS: [&str; 6] =
    ["Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin", "UnwindSafe"];

fn main() -> Result<(), Box<dyn Error>> {
    let folder = env::args_os().nth(1).ok_or("give the folder")?;
    let mut lines = Vec::new();
    for name in WHOLE {
        lines.extend(listed(Path::new(&folder), name)?);
    }
    let exported: HashSet<String> = lines
        .iter()
        .filter_map(|line| Some(line.strip_prefix("pub use ")?.rsplit_once("::")?.1.into()))
        .collect();
    for name in PARTLY {
        let all = listed(Path::new(&folder), name)?.into_iter();
        lines.extend(all.filter(|line| subject(line, name).is_some_and(|own| exported.contains(own))));
    }
    let mut seen = HashSet::new();
    for line in lines.iter().filter(|line| seen.insert(*line)) {
        println!("{line}");
    }
    Ok(())
}

/// Without the methods of trait impls, which the trait fixes, and the prelude's second copy of each member.
fn listed(folder: &Path, name: &str) -> Result<Vec<String>, public_api::Error> {
    let api = Builder::from_rustdoc_json(folder.join(format!("{name}.json")))
        .omit_blanket_impls(true)
        .include_function_parameter_names(true)
        .build()?;
    let is_impl = |item: &&PublicItem| item.to_string().starts_with("impl");
    let is_of_trait = |item: &&PublicItem| item.to_string().contains(" for ");
    let trait_impls: HashSet<_> = api.items().filter(is_impl).filter(is_of_trait).map(PublicItem::id).collect();
    let modules: HashSet<_> = api
        .items()
        .filter(|item| item.to_string().starts_with("pub mod"))
        .map(PublicItem::id)
        .collect();
    let is_listed = |item: &&PublicItem| {
        let (line, parent) = (item.to_string(), item.parent_id());
        let is_in = |parents: &HashSet<_>| parent.is_some_and(|id| parents.contains(&id));
        let names = |own: &&str| line.contains(&format!("::{own} for "));
        if is_impl(item) {
            !UNLISTED_TRAITS.iter().any(names) && (is_of_trait(item) || !line.starts_with("impl "))
        } else if line.contains("::prelude::") {
            is_in(&modules)
        } else {
            !is_in(&trait_impls) || line.starts_with("pub type")
        }
    };
    Ok(api.items().filter(is_listed).map(shortened).collect())
}

/// Other crates' items go by their names alone, because their private paths may change.
fn shortened(item: &PublicItem) -> String {
    let mut line = String::new();
    let mut path = String::new();
    for token in item.tokens().chain([&Token::Whitespace]) {
        if matches!(token, Token::Identifier(_) | Token::Type(_) | Token::Function(_)) || token.text() == "::" {
            path += token.text();
            continue;
        }
        let is_whole = path.starts_with("burn_gnn") || path.starts_with("::");
        line += if is_whole { &path } else { path.rsplit("::").next().unwrap_or_default() };
        line += token.text();
        path.clear();
    }
    line.trim_end().into()
}

/// The type or function of this crate that a line is about.
fn subject<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let about = line
        .strip_prefix("impl")
        .and_then(|_| line.split_once(" for "))
        .map_or(line, |(_, of)| of);
    let path = about.split_once(name)?.1.split(['(', '<', ' ']).next()?;
    let mut parts = path.split("::").map(|part| part.trim_end_matches(':'));
    parts.clone().find(|part| part.starts_with(char::is_uppercase)).or(parts.by_ref().last())
}
