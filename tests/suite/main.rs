//! burn-gnn, tested through its public API.

mod conformance;
mod decoders;
mod dropout;
mod edge_dropout;
mod explain;
mod forces;
mod graph;
mod inputs;
mod kit;
mod loaders;
mod messages;
mod misuse;
mod modules;
mod pitfalls;
mod predicting;
mod properties;
mod real_data;
mod recommending;
#[cfg(feature = "remote")]
mod remote;
mod reports;
mod sampled;
mod sampled_layers;
mod silent_gradients;
mod spatial;
mod store;
mod tables;
mod training;
mod unsupervised;
