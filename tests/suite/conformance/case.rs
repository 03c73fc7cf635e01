use std::{
    cell::RefCell,
    collections::HashMap,
    env, fs,
    path::{Path, PathBuf},
};

use burn::{
    module::{Flag, ModuleMapper, Param},
    prelude::*,
    tensor::{DType, Gradients},
};
use burn_gnn::prelude::*;
use burn_gnn_tests::values;
use safetensors::SafeTensors;
use serde_json::Value;

/// The folder of one set of cases. `BURN_GNN_ORACLE` holds sets by name, or is itself the first.
fn folder_of(set: &str) -> PathBuf {
    match env::var_os("BURN_GNN_ORACLE").map(PathBuf::from) {
        Some(other) if other.join(set).is_dir() => other.join(set),
        Some(other) if set == "cases" => other,
        _ => Path::new(env!("CARGO_MANIFEST_DIR")).join("oracle").join(set),
    }
}

/// The layer and the file of every case.
pub fn all() -> Vec<(String, PathBuf)> {
    let of_set = |folder: PathBuf| {
        let index = fs::read(folder.join("index.json")).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
        let index: Vec<Value> = serde_json::from_slice(&index).unwrap();
        index
            .into_iter()
            .map(move |entry| (entry["layer"].as_str().unwrap().into(), folder.join(entry["file"].as_str().unwrap())))
    };
    ["cases", "more_cases"].map(folder_of).into_iter().flat_map(of_set).collect()
}

type GradientOf = Box<dyn Fn(&Gradients) -> Option<Vec<f64>>>;
type ParameterGradients = Box<dyn Fn(&Gradients) -> StateDict>;

pub struct Case {
    pub device: Device,
    pub config: Value,
    pub metadata: HashMap<String, String>,
    pub call: Value,
    tensors: StateDict,
    /// Expected values that replace the file's, where those encode a fault of PyG.
    corrections: RefCell<HashMap<String, Vec<f64>>>,
    leaves: RefCell<HashMap<String, GradientOf>>,
    parameters: RefCell<Option<ParameterGradients>>,
}

impl Case {
    pub fn read(file: &Path, device: &Device) -> Self {
        let bytes = fs::read(file).unwrap();
        let metadata = SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap();
        Self {
            device: device.clone(),
            config: serde_json::from_str(&metadata["config"]).unwrap(),
            call: serde_json::from_str(&metadata["call"]).unwrap(),
            tensors: StateDict::read(file).unwrap(),
            parameters: RefCell::default(),
            metadata,
            corrections: RefCell::default(),
            leaves: RefCell::default(),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.get(name).is_some()
    }

    fn data(&self, name: &str) -> &TensorData {
        self.tensors.get(name).unwrap_or_else(|| panic!("the case has no {name}"))
    }

    pub fn dims(&self, name: &str) -> Vec<usize> {
        self.data(name).shape().to_vec()
    }

    pub fn numbers(&self, name: &str) -> Vec<f64> {
        self.data(name).iter().collect()
    }

    pub fn ids(&self, name: &str) -> Vec<usize> {
        self.data(name).iter::<i64>().map(|id| id as usize).collect()
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.config[name].as_bool().unwrap_or(default)
    }

    pub fn size(&self, name: &str) -> Option<usize> {
        self.config[name].as_u64().map(|size| size as usize)
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        self.config[name].as_f64()
    }

    /// What follows the prefix in the names of tensors that have it.
    pub fn names_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.tensors.keys().filter_map(move |name| name.strip_prefix(prefix))
    }

    pub fn reduce(&self, name: &str, default: Reduce) -> Reduce {
        self.config[name].as_str().map_or(default, |name| match name {
            "sum" | "add" => Reduce::Sum,
            "mean" => Reduce::Mean,
            "max" => Reduce::Max,
            "min" => Reduce::Min,
            other => panic!("unknown reduction {other}"),
        })
    }

    /// The list of aggregations with this name, if the setting is a list.
    pub fn aggregators(&self, name: &str) -> Option<Vec<Aggregator>> {
        let aggregator = |name: &Value| match name.as_str().unwrap() {
            "sum" => Aggregator::Sum,
            "mean" => Aggregator::Mean,
            "min" => Aggregator::Min,
            "max" => Aggregator::Max,
            "var" => Aggregator::Variance,
            "std" => Aggregator::Deviation,
            other => panic!("unknown aggregator {other}"),
        };
        Some(self.config[name].as_array()?.iter().map(aggregator).collect())
    }

    /// A tracked tensor, whose gradient is compared later.
    pub fn leaf<const D: usize>(&self, name: &str) -> Tensor<D> {
        let tensor = Tensor::<D>::from_data(self.data(name).clone(), (&self.device, DType::F32)).require_grad();
        let kept = tensor.clone();
        self.leaves
            .borrow_mut()
            .insert(name.into(), Box::new(move |grads| kept.grad(grads).map(values)));
        tensor
    }

    /// Gives a module the case's parameters through the public path, and checks the way back.
    pub fn load<M: Module + 'static>(&self, mut module: M) -> M {
        let stored = self.tensors.clone().under("param").unwrap();
        stored.load_into(&mut module).unwrap_or_else(|error| panic!("{error}"));
        let mut written = stored.clone();
        written.update_from(&module).unwrap();
        assert!(stored.keys().all(|key| stored.get(key) == written.get(key)));
        let has_own_spelling = ["\"Linear\"", "\"MLP\"", "channel_list"]
            .iter()
            .any(|kind| self.metadata["config"].contains(kind));
        if !has_own_spelling {
            assert_eq!(format!("{:?}", StateDict::from_module(&module).unwrap()), format!("{stored:?}"));
        }
        let module = module.map(&mut Mode(self.metadata.contains_key("training")));
        let kept = module.clone();
        *self.parameters.borrow_mut() = Some(Box::new(move |grads| {
            let mut gradients = stored.clone();
            gradients.update_from(&kept.clone().map(&mut GradientsInPlace(grads))).unwrap();
            gradients
        }));
        module
    }

    /// Loads a layer, and verifies it on the case's nodes and edges.
    pub fn verify_layer(&self, layer: impl GraphLayer<NodeFeatures> + 'static) {
        let layer = if self.names_under("param.").next().is_some() { self.load(layer) } else { layer };
        self.verify(layer.forward(self.nodes(), self.edges()));
    }

    pub fn nodes(&self) -> NodeFeatures {
        match self.has("in.x_dst") {
            true => (self.leaf("in.x"), self.leaf("in.x_dst")).into(),
            false => self.leaf::<2>("in.x").into(),
        }
    }

    pub fn pairs(&self) -> Vec<(usize, usize)> {
        self.pairs_in("in.edge_index")
    }

    pub fn pairs_in(&self, name: &str) -> Vec<(usize, usize)> {
        let ids = self.ids(name);
        let (sources, targets) = ids.split_at(ids.len() / 2);
        sources.iter().copied().zip(targets.iter().copied()).collect()
    }

    pub fn graph(&self) -> Graph {
        let sources = self.metadata["num_nodes"].parse().unwrap();
        let nodes = match ["in.x_dst", "in.pos_dst"].into_iter().find(|name| self.has(name)) {
            Some(name) => Nodes::Bipartite { sources, targets: self.dims(name)[0] },
            None => Nodes::Square(sources),
        };
        if self.has("in.batch") {
            return self.batch();
        }
        match self.has("in.edge_index") {
            true => Graph::from_tensor(nodes, Tensor::from_data(self.data("in.edge_index").clone(), &self.device)),
            false => Graph::from_edges::<u32>(nodes, [], &self.device),
        }
        .unwrap()
    }

    /// The graphs of `in.batch`.
    fn batch(&self) -> Graph {
        let (membership, pairs) =
            (self.ids("in.batch"), if self.has("in.edge_index") { self.pairs() } else { Vec::new() });
        let given = self.size("size").or(self.call["dim_size"].as_u64().map(|size| size as usize));
        let members = Index::new(given.unwrap_or(membership.last().unwrap() + 1), &membership, &self.device).unwrap();
        Graph::from_edges(membership.len(), pairs, &self.device)
            .unwrap()
            .with_membership(&members)
            .unwrap()
    }

    pub fn edges(&self) -> Edges {
        let mut edges = Edges::from(self.graph());
        if self.has("in.edge_weight") {
            edges = edges.weighted(self.leaf::<1>("in.edge_weight"));
        }
        if self.has("in.edge_type") {
            let count = self.size("num_relations").unwrap();
            edges = edges.with_relations(&Index::new(count, self.ids("in.edge_type"), &self.device).unwrap());
        }
        if self.has("in.edge_attr") {
            edges = edges.with_features(self.leaf("in.edge_attr"));
        }
        edges
    }

    pub fn is_quirk(&self) -> bool {
        !self.metadata["quirk"].is_empty()
    }

    pub fn correct(&self, name: &str, expected: Vec<f64>) {
        assert!(self.is_quirk() && self.has(name), "only a quirk's values may be corrected");
        self.corrections.borrow_mut().insert(name.into(), expected);
    }

    /// Compares the output, and every gradient that the file has.
    pub fn verify<const D: usize>(&self, output: Tensor<D>) {
        assert_eq!(self.is_quirk(), !self.corrections.borrow().is_empty(), "a quirk needs corrected values");
        assert_eq!(output.dims().to_vec(), self.dims("out"));
        self.compare("out", &values(output.clone()));
        let grads = ops::backward_from(output, Tensor::from_data(self.data("cotangent").clone(), &self.device));
        for input in self.names_under("grad.in.") {
            let leaves = self.leaves.borrow();
            let of_leaf = leaves.get(&format!("in.{input}")).unwrap_or_else(|| panic!("{input} was not used"));
            self.compare(
                &format!("grad.in.{input}"),
                &of_leaf(&grads).unwrap_or_else(|| panic!("{input} has no gradient")),
            );
        }
        let gradients = self.parameters.borrow().as_ref().map(|of_module| of_module(&grads));
        for key in self.names_under("grad.param.") {
            let gradient = gradients.as_ref().expect("no module was loaded").get(key).unwrap();
            self.compare(&format!("grad.param.{key}"), &gradient.iter().collect::<Vec<f64>>());
        }
    }

    pub fn compare(&self, name: &str, actual: &[f64]) {
        let expected = self.corrections.borrow().get(name).cloned().unwrap_or_else(|| self.numbers(name));
        assert_eq!(actual.len(), expected.len(), "the length of {name}");
        for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            assert!(
                (actual - expected).abs() <= 1e-5 + 1e-4 * expected.abs(),
                "{name}[{at}] is {actual}, not {expected}"
            );
        }
    }
}

/// PyTorch's `train(mode)`, which leaves gradients on.
struct Mode(bool);

impl ModuleMapper for Mode {
    fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
        flag.with_value(self.0)
    }
}

/// A parameter that trains and got no gradient becomes NaN.
struct GradientsInPlace<'a>(&'a Gradients);

impl ModuleMapper for GradientsInPlace<'_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        if !param.is_require_grad() {
            return param;
        }
        let missing = || param.val().without_autodiff() * f64::NAN;
        Param::initialized(param.id, param.grad(self.0).unwrap_or_else(missing))
    }
}
