//! A module as Burn's visitors see it: names, kinds and tensors.

use burn::{
    module::{ModuleMapper, ModuleVisitor, Param},
    prelude::*,
    tensor::DType,
};

use super::names::{HINT, is_enum, type_name};

/// One of a module's tensors, which stays on its device until it is read.
pub(crate) struct Leaf {
    pub dims: Vec<usize>,
    pub dtype: DType,
    pub read: Box<dyn Fn() -> TensorData>,
}

/// A module, a list or a field. An enum is represented by its active variant, and a field that is `None` by an empty
/// node.
#[derive(Default)]
pub(crate) struct Node {
    /// The name of a struct's type.
    pub kind: String,
    /// The name of the variant, if the node is in an enum.
    pub variant: String,
    pub children: Vec<(String, Node)>,
    /// If the node is a tensor, its index in `Tree::leaves`, which is in visiting order.
    pub leaf: Option<usize>,
    pub hints: Vec<String>,
}

impl Node {
    /// A descendant, by field names with dots between them.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('.')
            .try_fold(self, |node, name| Some(&node.children.iter().find(|(own, _)| own == name)?.1))
    }

    /// A descendant that this type of module always has.
    pub fn field(&self, path: &str) -> &Self {
        self.at(path).unwrap_or_else(|| panic!("a {} has `{path}`", self.kind))
    }

    /// A descendant, if it holds any tensor.
    pub fn filled(&self, path: &str) -> Option<&Self> {
        self.at(path).filter(|node| node.is_filled())
    }

    pub fn is_filled(&self) -> bool {
        self.leaf.is_some() || self.children.iter().any(|(_, child)| child.is_filled())
    }

    /// The items of the list at `path`.
    pub fn list(&self, path: &str) -> Vec<&Self> {
        self.at(path)
            .into_iter()
            .flat_map(|list| &list.children)
            .map(|(_, entry)| entry)
            .collect()
    }

    /// The value at position `place` of the `Hint` at `path`, parsed as a number.
    pub fn number(&self, path: &str, place: usize) -> Option<usize> {
        self.at(path)?.hints.get(place)?.parse().ok()
    }
}

pub(crate) struct Tree {
    /// The stack of nodes from the root to the one being visited. After the visit, only the root remains.
    open: Vec<Node>,
    pub leaves: Vec<Leaf>,
}

impl Tree {
    pub fn of(module: &impl Module) -> Self {
        let mut tree = Self { open: vec![Node::default()], leaves: Vec::new() };
        // A batch norm's latest update of its running statistics is visible only after `valid`.
        module.valid().visit(&mut tree);
        tree
    }

    pub fn root(&self) -> &Node {
        &self.open[0]
    }

    fn current(&mut self) -> &mut Node {
        self.open.last_mut().expect("the root stays open")
    }

    fn add(&mut self, dims: &[usize], dtype: DType, read: impl Fn() -> TensorData + 'static) {
        self.current().leaf = Some(self.leaves.len());
        self.leaves.push(Leaf { dims: dims.into(), dtype, read: Box::new(read) });
    }
}

impl ModuleVisitor for Tree {
    fn enter_module(&mut self, _: &str, _: &str) {
        self.open.push(Node::default());
    }

    fn exit_module(&mut self, name: &str, container: &str) {
        let child = self.open.pop().expect("it was entered");
        let parent = self.current();
        if container == HINT {
            parent.hints.push(name.into());
        } else if is_enum(container) {
            *parent = Node { variant: name.into(), ..child };
        } else {
            parent.kind = type_name(container).into();
            parent.children.push((name.into(), child));
        }
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let tensor = param.val();
        self.add(&tensor.dims(), tensor.dtype(), move || tensor.to_data());
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<D, Int>>) {
        let tensor = param.val();
        self.add(&tensor.dims(), tensor.dtype(), move || tensor.to_data());
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<D, Bool>>) {
        let tensor = param.val();
        self.add(&tensor.dims(), tensor.dtype(), move || tensor.to_data().convert::<bool>());
    }
}

/// Gives tensors new values, in visiting order. Each keeps its id, device, dtype and trainability.
pub(crate) struct Replace(pub std::vec::IntoIter<Option<TensorData>>);

impl Replace {
    fn next(&mut self) -> Option<TensorData> {
        self.0.next().expect("mapping follows the order of visiting")
    }
}

impl ModuleMapper for Replace {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        self.next().into_iter().fold(param, |param, data| {
            param.map(|old| {
                Tensor::from_data(data, (&old.device(), old.dtype())).set_require_grad(old.is_require_grad())
            })
        })
    }

    fn map_int<const D: usize>(&mut self, param: Param<Tensor<D, Int>>) -> Param<Tensor<D, Int>> {
        self.next()
            .into_iter()
            .fold(param, |param, data| param.map(|old| Tensor::from_data(data, (&old.device(), old.dtype()))))
    }

    fn map_bool<const D: usize>(&mut self, param: Param<Tensor<D, Bool>>) -> Param<Tensor<D, Bool>> {
        self.next()
            .into_iter()
            .fold(param, |param, data| param.map(|old| Tensor::from_data(data, &old.device())))
    }
}
