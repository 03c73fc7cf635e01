//! How PyTorch stores one field of a module.

/// How a field is stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// A tensor as it is, or a module by its own naming.
    Plain,
    Transposed,
    /// With a first axis of 1.
    Row,
    /// A module with another usual spelling.
    Spelled(Spelling),
    /// By the naming's function, or not at all.
    Special,
}

/// How a network or a batch norm is spelled, where no known keys say otherwise.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    /// `torch.nn.Sequential` and `BatchNorm1d`.
    Torch,
    /// PyG's `MLP` and `BatchNorm`.
    Pyg,
    /// A `Sequential` that has a `Dropout` after each activation, even at a rate of zero.
    WithDropout,
    /// A `Linear` by itself, if the network is no more than that.
    Bare,
}

/// A field that can hold tensors.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    /// Our name for it, with dots between the names of nested fields.
    pub path: &'static str,
    /// PyTorch's name for it.
    pub key: &'static str,
    pub form: Form,
}

pub(crate) const fn same(path: &'static str) -> Field {
    renamed(path, path)
}

pub(crate) const fn renamed(path: &'static str, key: &'static str) -> Field {
    Field { path, key, form: Form::Plain }
}

pub(crate) const fn transposed(path: &'static str, key: &'static str) -> Field {
    Field { path, key, form: Form::Transposed }
}

pub(crate) const fn as_row(path: &'static str, key: &'static str) -> Field {
    Field { path, key, form: Form::Row }
}

pub(crate) const fn spelled(path: &'static str, key: &'static str, spelling: Spelling) -> Field {
    Field { path, key, form: Form::Spelled(spelling) }
}

pub(crate) const fn special(path: &'static str) -> Field {
    Field { path, key: "", form: Form::Special }
}

/// It holds no tensor, but distinguishes our layer from a user's that has the same name and as few fields.
pub(crate) const EPILOGUE: Field = special("epilogue");
