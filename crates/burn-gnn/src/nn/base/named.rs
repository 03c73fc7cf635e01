use burn::{
    module::{Content, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor},
    prelude::*,
};

const CONTAINER: &str = "Named";

/// A collection of named modules, like PyTorch's `ModuleDict`. Parameters are saved under the names, so the order of
/// the modules does not matter.
///
/// ```
/// # use burn::{nn::{Linear, LinearConfig}, prelude::*};
/// # use burn_gnn::prelude::*;
/// # let device = Device::flex();
/// let widths = [("author", 4), ("paper", 8)];
/// let inputs: Named<Linear> = Named::new(widths.map(|(name, width)| (name, LinearConfig::new(width, 16).init(&device))));
/// assert_eq!(inputs["paper"].forward(Tensor::<2>::ones([3, 8], &device)).dims(), [3, 16]);
/// ```
#[derive(Debug, Clone)]
pub struct Named<M>(Vec<(String, M)>);

impl<M> Named<M> {
    /// Keeps the modules in the given order.
    ///
    /// # Panics
    ///
    /// If a name occurs twice.
    #[track_caller]
    pub fn new(modules: impl IntoIterator<Item = (impl Into<String>, M)>) -> Self {
        Self::of_layer(CONTAINER, modules.into_iter().map(|(name, module)| (name.into(), module)))
    }

    /// Like `new`, with the name of a layer in the panic's message.
    #[track_caller]
    pub(crate) fn of_layer(layer: &str, modules: impl IntoIterator<Item = (String, M)>) -> Self {
        let modules: Vec<_> = modules.into_iter().collect();
        let mut names: Vec<_> = modules.iter().map(|(name, _)| name).collect();
        names.sort();
        if let Some([name, _]) = names.array_windows().find(|[name, next]| name == next) {
            panic!("{layer}: `{name}` is given twice");
        }
        Self(modules)
    }

    /// Returns the module with this name. The name of a relation's module is `source__name__target`.
    pub fn get(&self, name: &str) -> Option<&M> {
        self.iter().find_map(|(own, module)| (own == name).then_some(module))
    }

    /// Iterates over the names and their modules.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &M)> {
        self.0.iter().map(|(name, module)| (name.as_str(), module))
    }

    /// Iterates over the names and mutable references to their modules.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (&str, &mut M)> {
        self.0.iter_mut().map(|(name, module)| (name.as_str(), module))
    }

    fn each(self, mut change: impl FnMut(&str, M) -> M) -> Self {
        let entry = |(name, module): (String, M)| {
            let module = change(&name, module);
            (name, module)
        };
        Self(self.0.into_iter().map(entry).collect())
    }
}

impl<S: Into<String>, M> FromIterator<(S, M)> for Named<M> {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = (S, M)>>(modules: I) -> Self {
        Self::new(modules)
    }
}

/// Panics, with a list of the names, if there is no module with this name.
impl<M> std::ops::Index<&str> for Named<M> {
    type Output = M;

    #[track_caller]
    fn index(&self, name: &str) -> &M {
        let Some(module) = self.get(name) else {
            panic!("there is no module `{name}`; the names are {:?}", Vec::from_iter(self.iter().map(|(name, _)| name)))
        };
        module
    }
}

impl<M: Module> Module for Named<M> {
    fn collect_devices(&self, devices: Vec<Device>) -> Vec<Device> {
        self.iter().fold(devices, |devices, (_, module)| module.collect_devices(devices))
    }

    fn fork(self, device: &Device) -> Self {
        self.each(|_, module| module.fork(device))
    }

    fn to_device(self, device: &Device) -> Self {
        self.each(|_, module| module.to_device(device))
    }

    fn train(self) -> Self {
        self.each(|_, module| module.train())
    }

    fn valid(&self) -> Self {
        Self(self.iter().map(|(name, module)| (name.into(), module.valid())).collect())
    }

    fn materialize(self) -> Self {
        self.each(|_, module| module.materialize())
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        for (name, module) in self.iter() {
            visitor.enter_module(name, CONTAINER);
            module.visit(visitor);
            visitor.exit_module(name, CONTAINER);
        }
    }

    fn map<P: ModuleMapper>(self, mapper: &mut P) -> Self {
        self.each(|name, module| {
            mapper.enter_module(name, CONTAINER);
            let module = module.map(mapper);
            mapper.exit_module(name, CONTAINER);
            module
        })
    }
}

impl<M: ModuleDisplay> ModuleDisplayDefault for Named<M> {
    fn content(&self, content: Content) -> Option<Content> {
        let content = self.iter().fold(content, |content, (name, module)| content.add(name, module));
        content.set_top_level_type(CONTAINER).optional()
    }
}

impl<M: ModuleDisplay> ModuleDisplay for Named<M> {}
