//! Links that a model could see by another way: reversed, or in another split.

use burn_gnn_data::{EdgeSplit, Field, GraphData, KnownLinks, LinkDataset, Links, NodeSet, Role, Split};
use burn_gnn_graph::End;

use crate::{between, listing, plain};

/// Each of ten users buys one item and views two. The reverses are the user's own.
fn shop(reversed_purchases: u32) -> GraphData {
    let views = || (0..20).map(|edge| (edge / 2, (edge / 2 + edge % 2) % 10));
    let sets = [
        between(("item", "viewed_by", "user"), [10; 2], views().map(|(user, item)| (item, user))),
        between(("user", "buys", "item"), [10; 2], (0..10).map(|user| (user, user))),
        between(("item", "bought_by", "user"), [10; 2], (0..reversed_purchases).map(|user| (user, user))),
        between(("user", "views", "item"), [10; 2], views()),
    ];
    GraphData::from_sets([NodeSet::new("user", 10), NodeSet::new("item", 10)], sets).unwrap()
}

#[test]
fn a_relation_that_mirrors_a_split_one_is_split_with_it() {
    for graph in [shop(10), shop(9), shop(5), shop(10).with_reverse("buys", "bought_by").unwrap()] {
        let dataset = EdgeSplit::new(0.0, 0.3).with_relations(["buys"]).apply(&graph).unwrap();
        let dataset = dataset.map_graphs(GraphData::add_reverse_relations).unwrap();
        let (sets, held_out) = (dataset.graph(Split::Train).edge_sets(), dataset.links(Split::Test).triples());
        assert_eq!(held_out.len(), 3);
        assert!(sets[2].topology().edges().all(|(item, user)| !held_out.contains(&(1, user, item))));
        assert_eq!([0, 3].map(|set| sets[set].topology().num_edges()), [20; 2]);
    }
}

#[test]
fn paired_relations_get_no_further_reverse() {
    assert!(shop(10).with_reverse("buys", "views").is_err());
    let typed = plain(3, [(0, 1), (1, 0), (1, 2)])
        .with_edge_field(Role::Relations, Field::categories(["a", "b", "c"]).unwrap());
    let paired = typed.unwrap().with_reverse("a", "b").unwrap();
    assert!(paired.clone().with_reverse("a", "c").is_err());
    assert_eq!(listing(&paired.add_reverse_relations().unwrap()), "0>1:a 1>0:b 1>2:c 2>1:rev_c");
}

#[test]
fn in_a_symmetric_graph_a_links_reverse_is_known() {
    let directed = LinkDataset::new(plain(4, [(0, 1)]))
        .with_links(Split::Test, Links::new([(2, 3)]).unwrap())
        .unwrap();
    let known =
        |dataset: &LinkDataset| KnownLinks::new(dataset, &Split::ALL).replacements((0, 3, 0), End::Target).to_vec();
    assert_eq!(known(&directed), [3]);
    assert_eq!(known(&directed.map_graphs(GraphData::symmetrize).unwrap()), [2, 3]);
}

#[test]
fn held_out_links_that_the_model_is_shown_are_counted() {
    let dataset = LinkDataset::new(plain(4, [(0, 1)]))
        .with_links(Split::Train, Links::new([(1, 2)]).unwrap())
        .and_then(|dataset| dataset.with_links(Split::Valid, Links::new([(2, 3)]).unwrap()))
        .and_then(|dataset| dataset.with_links(Split::Test, Links::new([(0, 1), (1, 2), (0, 3)]).unwrap()));
    assert_eq!(Split::ALL.map(|split| dataset.as_ref().unwrap().leaked_links(split)), [0, 0, 2]);
}
