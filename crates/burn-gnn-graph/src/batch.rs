//! Batches of graphs: the disjoint union of several graphs.

use std::{iter::repeat_n, sync::Arc};

use crate::{End, GraphError, Ids, Nodes, Topology, ids::check_count, topology::Inner};

impl Topology {
    /// Builds the disjoint union of several graphs, as PyG's `Batch.from_data_list` does. The node ids of each graph
    /// are offset by the number of nodes in the graphs before it.
    ///
    /// An input that is itself a batch counts as one graph. Returns an error unless there is at least one graph, and
    /// the graphs are all homogeneous or all bipartite.
    pub fn batch<'a>(graphs: impl IntoIterator<Item = &'a Self>) -> Result<Self, GraphError> {
        let members: Vec<Self> = graphs.into_iter().cloned().collect();
        let bipartite = members.first().ok_or(GraphError::EmptyBatch)?.nodes().is_bipartite();
        for nodes in members.iter().map(Self::nodes) {
            if matches!(nodes, Nodes::Block { .. }) || nodes.is_bipartite() != bipartite {
                return Err(nodes.unsupported("batch", "only homogeneous or only bipartite graphs"));
            }
        }
        let total = |what, count: fn(&Self) -> usize| {
            check_count(what, members.iter().map(|member| count(member) as u128).sum())
        };
        total("graphs", |_| 1)?;
        let sources = total("nodes", Self::num_sources)?;
        let targets = total("nodes", Self::num_targets)?;
        let num_edges = total("edges", Self::num_edges)?;

        let of_targets = label_nodes(&members, End::Target);
        let (nodes, of_sources) = if bipartite {
            (Nodes::Bipartite { sources, targets }, label_nodes(&members, End::Source))
        } else {
            (Nodes::Square(sources), of_targets.clone())
        };
        Ok(Inner {
            membership: Some([of_sources, of_targets]),
            parent_degrees: join_parent_degrees(&members),
            members,
            ..Inner::new(nodes, num_edges)
        }
        .finish())
    }

    /// Makes a homogeneous graph a batch, from the graph that each node belongs to, like PyG's `batch` vector. The bound
    /// of `membership` is the number of graphs. Returns an error if an edge joins two graphs.
    pub fn with_membership(&self, membership: &Ids) -> Result<Self, GraphError> {
        let (nodes, graphs) = (self.nodes().require_square("with_membership")?, membership.as_slice());
        if graphs.len() != nodes {
            return Err(GraphError::length("the membership", graphs.len(), nodes));
        }
        if let Some(edge) = self
            .edges()
            .position(|(source, target)| graphs[source as usize] != graphs[target as usize])
        {
            return Err(GraphError::EdgeBetweenGraphs { edge });
        }
        Ok(Inner {
            membership: Some([membership.clone(), membership.clone()]),
            parent_degrees: self.0.parent_degrees.clone(),
            sampling: self.0.sampling.clone(),
            adjacency: self.0.adjacency.clone(),
            ..Inner::listed(self.nodes(), self.ends(End::Source).clone(), self.ends(End::Target).clone())
        }
        .finish())
    }

    /// The number of graphs in a batch, including graphs without nodes. It is 1 for a graph that is not a batch.
    pub fn num_graphs(&self) -> usize {
        self.0.membership.as_ref().map_or(1, |ends| ends[0].bound())
    }

    /// Splits a batch into its graphs, even if it was transformed after batching. The nodes and edges of each graph
    /// keep their relative order.
    pub fn unbatch(&self) -> Vec<Self> {
        if !self.0.members.is_empty() {
            return self.0.members.clone();
        }
        let Some([of_sources, of_targets]) = &self.0.membership else {
            return vec![self.clone()];
        };
        let (source_ranks, target_ranks) = (ranks(of_sources), ranks(of_targets));
        let mut lists = vec![(Vec::new(), Vec::new()); self.num_graphs()];
        for (source, target) in self.edges() {
            let (sources, targets) = &mut lists[of_targets.as_slice()[target as usize] as usize];
            sources.push(source_ranks[source as usize]);
            targets.push(target_ranks[target as usize]);
        }
        let counts = of_sources.counts().into_iter().zip(of_targets.counts());
        let members = lists.into_iter().zip(counts).enumerate();
        members
            .map(|(member, ((source_ids, target_ids), (sources, targets)))| {
                let (sources, targets) = (sources as usize, targets as usize);
                let nodes = match self.nodes() {
                    Nodes::Square(_) => Nodes::Square(sources),
                    _ => Nodes::Bipartite { sources, targets },
                };
                let parent_degrees = self.parent_degrees().map(|degrees| {
                    let groups = of_sources.groups().view();
                    let own = &groups.columns[groups.row(member)];
                    own.iter().map(|&node| degrees[node as usize]).collect()
                });
                Inner { parent_degrees, ..Inner::trusted(nodes, source_ids, target_ids) }.finish()
            })
            .collect()
    }

    /// For each target node, the graph of the batch that it belongs to, like PyG's `batch` vector.
    #[doc(hidden)]
    pub fn membership(&self) -> Ids {
        match &self.0.membership {
            Some([_, of_targets]) => of_targets.clone(),
            None => Ids::trusted(1, vec![0; self.num_targets()]),
        }
    }
}

fn label_nodes(members: &[Topology], end: End) -> Ids {
    let mut labels = Vec::new();
    for (member, label) in members.iter().zip(0..) {
        labels.extend(repeat_n(label, member.nodes().count(end)));
    }
    Ids::trusted(members.len(), labels)
}

/// The position of each node among those of its own graph.
fn ranks(membership: &Ids) -> Vec<u32> {
    let mut seen = vec![0; membership.bound()];
    let rank = |&member: &u32| {
        seen[member as usize] += 1;
        seen[member as usize] - 1
    };
    membership.as_slice().iter().map(rank).collect()
}

/// Concatenates the members' parent degrees, if any member has them. A member without them uses its own in-degrees.
fn join_parent_degrees(members: &[Topology]) -> Option<Arc<[f32]>> {
    members.iter().find_map(Topology::parent_degrees)?;
    let of_member = |member: &Topology| match member.parent_degrees() {
        Some(degrees) => degrees.to_vec(),
        None => member.degrees_without_loops().into_iter().map(|d| d as f32).collect(),
    };
    Some(members.iter().flat_map(of_member).collect())
}
