//! Memory estimates and limits, against counted bytes.

use burn::{
    data::dataloader::DataLoader,
    module::ModuleDisplay,
    nn::{Linear, LinearConfig},
    optim::ModuleOptimizer,
    prelude::*,
};
use burn_gnn::{
    data::{Field, Labels, Links, NodeSampler, Role},
    graph::Topology,
    memory::MemoryError,
    predict::PredictError,
    prelude::*,
    train::{
        Loader, MixedPrecision, Run, Supervised, Task, TaskError,
        burn_train::{InferenceStep, TrainStep},
    },
};

use crate::{Counter, device};

const FEATURES: usize = 64;
const CLASSES: usize = 8;
const RELATIONS: usize = 8;

fn hash(seed: usize) -> usize {
    (seed + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 36
}

/// Ten edges for each node, some of them at hubs. A node's class shows in its features, and its neighbours share it.
fn graph(nodes: usize, has_relations: bool) -> GraphData {
    let edge = |edge: usize| {
        let target = hash(edge * edge) % nodes * (hash(edge + 7) % nodes) / nodes;
        ((hash(edge) % nodes / CLASSES * CLASSES + target % CLASSES) % nodes, target)
    };
    let feature = |at: usize| hash(at * at) as f32 % 97.0 / 97.0 + f32::from(at % FEATURES == at / FEATURES % CLASSES);
    let graph = GraphData::new(Topology::from_edges(nodes, (0..10 * nodes).map(edge)).unwrap()).unwrap();
    let features = Field::floats(FEATURES, (0..nodes * FEATURES).map(feature).collect()).unwrap();
    let graph = graph.with_node_field(Role::Features, features).unwrap();
    let relations = (0..10 * nodes).map(|edge| (hash(edge * edge + 3) % RELATIONS) as u32).collect();
    match has_relations {
        true => graph
            .with_edge_field(Role::Relations, Field::codes([RELATIONS], relations).unwrap())
            .unwrap(),
        false => graph,
    }
}

fn node_task(nodes: usize, has_relations: bool) -> NodeTask {
    let labels = Labels::classes(CLASSES, (0..nodes).map(|node| Some((node % CLASSES) as u32))).unwrap();
    let dataset = NodeDataset::new(graph(nodes, has_relations), labels).unwrap();
    NodeTask::new(dataset.with_random_split(0.02, 0.78, 0).unwrap(), &device())
        .with_epochs(2)
        .with_progress(false)
}

fn stack(depth: usize) -> StackConfig {
    StackConfig::new(FEATURES, 64, depth).with_d_output(Some(CLASSES))
}

/// Trains a copy of the model, and returns the run and the process's peak.
fn train<M: GraphModel + 'static>(counter: &Counter, task: &NodeTask, model: &M) -> (Run<M>, u64) {
    let (before, mut run) = (counter.live(), None);
    let added = counter.peak_of(|| run = Some(task.run(model.valid(), adam(), 0.01).unwrap()));
    (run.unwrap(), (before + added) as u64)
}

fn assert_estimated<L: GraphLayer + ModuleDisplay + 'static>(what: &str, has_relations: bool, model: &Stack<L>) {
    let counter = Counter::exclusive();
    for (nodes, is_sampled) in [(4000, false), (40_000, false), (4000, true), (40_000, true)] {
        let task = node_task(nodes, has_relations);
        let task = match is_sampled {
            true => task.with_neighbors(Neighbors::new([10, 10])).with_batch_size(nodes / 20).with_epochs(1),
            false => task,
        };
        let (before, estimate) = (counter.live() as u64, task.estimate_memory(model).unwrap());
        // What was in use before is left out, since it would flatter the estimate.
        let [estimated, counted] =
            [estimate.peak(), train(&counter, &task, model).1].map(|peak| (peak - before) as f64);
        println!("{what} on {nodes} nodes, sampled {is_sampled}: {estimated} bytes estimated, {counted} counted");
        assert!((estimated / counted - 1.0).abs() <= 0.2, "{what}: the estimate is {estimate}");
    }
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn the_estimate_is_within_a_fifth_for_the_four_stacks() {
    let (config, device) = (stack(2).with_dropout(0.5), &device());
    assert_estimated("GCN", false, &config.init_gcn(device));
    assert_estimated("GraphSAGE", false, &config.init_sage(device));
    assert_estimated("GIN", false, &config.init_gin(device));
    assert_estimated("GAT", false, &config.init_gat(4, device));
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn the_estimate_is_within_a_fifth_for_relational_layers() {
    let device = &device();
    let rgcn = |d_input, d_output| RgcnConfig::new(d_input, d_output, RELATIONS).init(device);
    let rgat = |d_input, d_output: usize| RgatConfig::new(d_input, d_output / 4, RELATIONS).with_heads(4).init(device);
    assert_estimated("R-GCN", true, &stack(2).init_with(rgcn, device));
    assert_estimated("RGAT", true, &stack(2).init_with(rgat, device));
}

/// One seed in fifty is a hub whose neighbourhood is most of the graph, so few mini-batches are near the peak.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn the_estimate_is_for_the_largest_mini_batch() {
    let (counter, nodes, hub) = (Counter::exclusive(), 30_000, 37);
    let edges = (0..nodes).map(|node| (node, if node % 4 == 0 { hash(node) % nodes } else { hub }));
    let graph = GraphData::new(Topology::from_edges(nodes, edges).unwrap()).unwrap();
    let features = Field::floats(FEATURES, vec![0.5; nodes * FEATURES]).unwrap();
    let labels = Labels::classes(CLASSES, (0..nodes).map(|node| Some((node % CLASSES) as u32))).unwrap();
    let dataset = NodeDataset::new(graph.with_node_field(Role::Features, features).unwrap(), labels).unwrap();
    let task = NodeTask::new(dataset.with_split(Split::Train, 0..50).unwrap(), &device());
    let task = task.with_neighbors(Neighbors::all(2)).with_batch_size(4).with_epochs(1);
    let (task, model) = (task.with_workers(0).with_progress(false), stack(2).init_gin(&device()));

    let (before, estimate) = (counter.live() as u64, task.estimate_memory(&model).unwrap());
    let [estimated, counted] = [estimate.peak(), train(&counter, &task, &model).1].map(|peak| (peak - before) as f64);
    assert!((estimated / counted - 1.0).abs() <= 0.2, "{counted} bytes were counted, but the estimate is {estimate}");
}

/// Trains without a limit, and then with one that allows `share` of what that run added. Checks that the limit is kept,
/// and that the losses agree to `tolerance`. Returns the limited run.
fn assert_limited<G, M>(
    task: impl Fn() -> Task<G>,
    run: impl Fn(&Task<G>) -> Result<Run<M>, TaskError>,
    share: f64,
    tolerance: f64,
) -> Run<M> {
    let (counter, mut runs) = (Counter::exclusive(), Vec::new());
    let first = task();
    let before = counter.live();
    let added = counter.peak_of(|| runs.push(run(&first).unwrap()));
    drop(first);
    let limit = before + (added as f64 * share) as usize;
    let second = task().with_memory_limit(limit as u64);
    let peak = counter.live() + counter.peak_of(|| runs.push(run(&second).unwrap()));
    let (free, bound) = (losses(&runs[0]), losses(&runs[1]));
    println!("{} bytes fell to {peak} under a limit of {limit}; losses {free:?} and {bound:?}", before + added);
    assert!(peak <= limit && free.iter().zip(bound).all(|(a, b)| (a - b).abs() <= tolerance * a));
    runs.remove(1)
}

fn adam() -> ModuleOptimizer {
    FusedAdamConfig::new().init()
}

fn losses<M>(run: &Run<M>) -> Vec<f64> {
    run.history.iter().map(|epoch| epoch.loss).collect()
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn a_deep_stack_is_recomputed_to_the_same_loss() {
    let model = stack(16).with_residual(true).with_norm(Some(Norm::Batch)).init_gcn(&device());
    let run = assert_limited(
        || node_task(10_000, false).with_epochs(3),
        |task| task.run(model.valid(), adam(), 0.01),
        0.7,
        1e-3,
    );
    assert!(run.memory.is_some_and(|plan| plan.recomputes && plan.capacity.is_none()));
}

/// With all neighbours, a seed's output does not depend on its part, so the steps are the same.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn mini_batches_are_divided_and_give_the_same_steps() {
    let task = || {
        node_task(40_000, false)
            .with_neighbors(Neighbors::all(2))
            .with_batch_size(1000)
            .with_epochs(1)
    };
    let model = stack(2).init_sage(&device());
    let run = assert_limited(task, |task| task.run(model.valid(), adam(), 0.01), 0.3, 1e-3);
    assert!(run.memory.is_some_and(|plan| plan.parts > 1));
}

/// The parts have different classes and different numbers of missing labels, so they count unequally.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn parts_keep_the_weights_of_their_labels() {
    let task = || {
        let label =
            |at: usize| if at % 2 == 1 && at.is_multiple_of(3) { f32::NAN } else { f32::from(at.is_multiple_of(5)) };
        let labels = Labels::binary(2, (0..24).map(label).collect()).unwrap();
        let dataset = GraphDataset::new(&vec![graph(3000, false); 12], labels).unwrap();
        let task = GraphTask::new(dataset.with_split(Split::Train, 0..12).unwrap(), &device());
        task.with_class_weights([1.0, 20.0]).with_epochs(3).with_progress(false)
    };
    let model = Pooled { stack: StackConfig::new(FEATURES, 64, 2).with_d_output(Some(2)).init_sage(&device()) };
    let run = assert_limited(task, |task| task.run(model.valid(), adam(), 0.01), 0.3, 1e-3);
    assert!(run.memory.is_some_and(|plan| plan.parts >= 4));
}

#[derive(Module, Debug)]
struct Pooled {
    stack: Stack<Sage>,
}

impl GraphLayer for Pooled {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges: Edges = edges.into();
        GlobalPoolConfig::new(Reduce::Mean)
            .init()
            .forward(self.stack.forward(x, &edges), edges.graph())
    }
}

const TIMES: usize = 80;

/// A sum over complete graphs with an edge weight for each time step, as in DNNTSP.
#[derive(Module, Debug)]
struct Temporal {
    input: Linear,
    output: Linear,
}

impl GraphLayer for Temporal {
    fn forward(&self, x: Tensor<2>, edges: impl Into<Edges>) -> Tensor<2> {
        let edges: Edges = edges.into();
        let weighted = edges.graph().weighted(edges.features().unwrap());
        let hidden = ops::aggregate(self.input.forward(x).unsqueeze_dim::<3>(1), weighted, Reduce::Mean);
        GlobalPoolConfig::new(Reduce::Mean)
            .init()
            .forward(self.output.forward(hidden).flatten(1, 2), edges.graph())
    }
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn batches_of_unequal_complete_graphs_are_divided() {
    let values = |count: usize| (0..count).map(|at| hash(at * at + count) as f32 % 97.0 / 97.0).collect();
    let complete = |number: usize| {
        let nodes = 60 + 10 * (number % 5);
        let topology = Topology::from_edges(nodes, (0..nodes * nodes).map(|edge| (edge / nodes, edge % nodes)));
        let graph =
            GraphData::new(topology?)?.with_node_field(Role::Features, Field::floats(32, values(32 * nodes))?)?;
        graph.with_edge_field(Role::Features, Field::floats(TIMES, values(TIMES * nodes * nodes))?)
    };
    let task = || {
        let graphs = Vec::from_iter((0..16).map(|number| complete(number).unwrap()));
        let dataset = GraphDataset::new(&graphs, Labels::values(TIMES, values(16 * TIMES)).unwrap()).unwrap();
        let task = GraphTask::new(dataset.with_random_split(0.125, 0.125, 0).unwrap(), &device());
        task.with_batch_size(12).with_epochs(3).with_progress(false)
    };
    let [input, output] = [32, 1].map(|width| LinearConfig::new(32, width).init(&device()));
    let model = Temporal { input, output };
    let run = assert_limited(task, |task| task.run(model.valid(), adam(), 0.01), 0.35, 1e-3);
    assert!(run.memory.is_some_and(|plan| plan.parts > 1));
}

/// Labelled links in batches of 4, at fan-outs that take nearly all neighbours, in mixed precision.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn relational_attention_on_links_is_divided() {
    let task = || {
        let links = Links::new((0..8).map(|link| (100 + 2 * link, 101 + 2 * link))).unwrap();
        let labels = Labels::binary(1, (0..8).map(|link| (link % 2) as f32).collect()).unwrap();
        let dataset =
            LinkDataset::new(graph(40_000, true)).with_links(Split::Train, links.with_labels(labels).unwrap());
        let task = LinkTask::new(dataset.unwrap(), &device()).with_neighbors(Neighbors::new([1024, 512]));
        task.with_batch_size(4)
            .with_epochs(2)
            .with_mixed_precision(MixedPrecision::f16())
            .with_progress(false)
    };
    let rgat =
        |d_input, d_output: usize| RgatConfig::new(d_input, d_output / 4, RELATIONS).with_heads(4).init(&device());
    let config = StackConfig::new(FEATURES, 128, 2).with_d_output(Some(16));
    let model = LinkModel::new(config.init_with(rgat, &device()), DotProduct::new());
    let run = assert_limited(task, |task| task.run(model.valid(), adam(), 0.001), 0.7, 1e-2);
    assert!(run.memory.is_some_and(|plan| plan.parts > 1));
}

/// Relational attention on the links of hubs, where one link's neighbourhood is most of the graph.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn the_fanouts_of_a_single_link_are_lowered() {
    let (counter, device) = (Counter::exclusive(), &device());
    let links = Links::new((0..8).map(|link| (link, link + 1))).unwrap();
    let links = links
        .with_labels(Labels::binary(1, (0..8).map(|link| (link % 2) as f32).collect()).unwrap())
        .unwrap();
    let dataset = LinkDataset::new(graph(40_000, true)).with_links(Split::Train, links).unwrap();
    let rgat = |d_input, d_output: usize| RgatConfig::new(d_input, d_output / 4, RELATIONS).with_heads(4).init(device);
    let model = LinkModel::new(stack(3).init_with(rgat, device), DotProduct::new());
    let task = LinkTask::new(dataset, device).with_neighbors(Neighbors::new([1024, 512, 512]));
    let task = task.with_batch_size(4).with_epochs(1).with_progress(false);
    let peak_of = |task: &LinkTask| counter.peak_of(|| drop(task.fit(model.valid(), adam(), 0.01).unwrap()));
    let allowed = peak_of(&task) / 2;
    let added = peak_of(&task.clone().with_memory_limit((counter.live() + allowed) as u64));
    assert!(added <= allowed, "{added} bytes of {allowed}");
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn a_run_that_cannot_fit_is_refused_with_its_needs() {
    let (counter, task, model) = (Counter::exclusive(), node_task(40_000, false), stack(2).init_gin(&device()));
    let limit = counter.live() as u64 + (8 << 20);
    let mut outcome = None;
    let task = task.with_memory_limit(limit).with_observer(|_, _| panic!("it trained"));
    let added = counter.peak_of(|| outcome = task.fit(model.clone(), adam(), 0.01).err());
    let Some(TaskError::Memory(error @ MemoryError::OverLimit { needed, .. })) = &outcome else {
        panic!("{outcome:?}")
    };
    assert!(needed.peak() > limit && added <= 8 << 20, "{added} bytes; {error}");
    // Validation does not fit either, but training needs more.
    let raised = node_task(40_000, false);
    let more = counter.live() as u64 - needed.in_use + (1 << 20);
    raised
        .with_memory_limit(needed.least_limit() * 11 / 10 + more)
        .fit(model, adam(), 0.01)
        .unwrap();
    assert!(error.to_string().contains("for a step") && error.to_string().contains("neighbour sampling"), "{error}");
}

#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn a_predictor_divides_its_batches_and_predicts_the_same() {
    let (counter, task) = (Counter::exclusive(), node_task(20_000, false));
    let config = StackConfig::new(FEATURES, 512, 2).with_d_output(Some(CLASSES));
    let predictor = task.predictor(&config.init_sage(&device())).unwrap();
    let ids = || (0..600).map(|node| (node * 33).to_string());
    let predict = |allowed: Option<usize>| {
        let limit = |allowed| predictor.clone().with_memory_limit((counter.live() + allowed) as u64);
        let (scorer, mut scores) = (allowed.map_or(predictor.clone(), limit).on(task.dataset().graph()).unwrap(), None);
        let added = counter.peak_of(|| scores = Some(scorer.nodes(ids())));
        (scores.unwrap(), added)
    };
    let (free, peak) = predict(None);
    let (bound, added) = predict(Some(peak * 2 / 3));
    assert!(added <= peak * 2 / 3, "{added} bytes of {peak}");
    let (free, bound) = (free.unwrap(), bound.unwrap());
    assert!((0..600).all(|row| free.values(row) == bound.values(row)));
    assert!(matches!(predict(Some(0)).0, Err(PredictError::Memory(MemoryError::OverLimit { .. }))));
}

/// With all neighbours, the parts of a mini-batch add up to the whole, in training and in validation.
#[test]
#[cfg_attr(feature = "gpu", ignore = "uses no GPU, so the CPU's run has it")]
fn a_wrapped_model_keeps_a_limit_in_both_of_its_steps() {
    let (counter, task) = (Counter::exclusive(), node_task(40_000, false));
    let loader = |device: Device| {
        let sampler = NodeSampler::new(task.dataset(), Split::Train).with_neighbors(&Neighbors::all(2));
        Loader::new(sampler.unwrap(), &device).with_batch_size(4000).with_workers(0)
    };
    let (train, valid) = (loader(device()), loader(device().without_autodiff()));
    let steps = |model: &Supervised<Stack<Sage>>, loaders: [&dyn DataLoader<Batch>; 2]| {
        let first = |loader: &dyn DataLoader<Batch>| loader.iter().next().unwrap().unwrap();
        let mut losses = Vec::<f32>::new();
        let added = counter.peak_of(|| {
            losses.push(TrainStep::step(model, first(loaders[0])).item.loss.into_scalar());
            losses.push(InferenceStep::step(&model.valid(), first(loaders[1])).loss.into_scalar());
        });
        (losses, added)
    };
    let model = Supervised::new(stack(2).init_sage(&device()));
    let (free, added) = steps(&model, [&train, &valid]);
    let allowed = added * 2 / 5;
    let limited = model.with_memory_limit((counter.live() + allowed) as u64, train, valid).unwrap();
    let (bound, added) = steps(&limited.model, [&*limited.train, &*limited.valid]);
    assert!(limited.plan.parts > 1 && added <= allowed, "{added} bytes of {allowed}. {}", limited.plan);
    assert!(free.iter().zip(&bound).all(|(a, b)| (a - b).abs() <= 1e-4 * a), "{free:?} and {bound:?}");
}
