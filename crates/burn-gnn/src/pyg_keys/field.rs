//! How PyTorch stores one field of a module.

/// How a field is stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// A tensor is stored unchanged, and a submodule follows its own `Naming`.
    Plain,
    Transposed,
    /// The tensor gets an extra leading axis of size 1.
    Row,
    /// A submodule whose default key layout is the given one.
    Spelled(Spelling),
    /// The function given to `Naming::and` adds the field's keys, or the field is not stored at all.
    Special,
}

/// The Python class that an MLP or a batch norm corresponds to, which decides its keys. The keys of an existing state
/// dict take precedence over this default.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    /// `torch.nn.Sequential` and `BatchNorm1d`.
    Torch,
    /// PyG's `MLP` and `BatchNorm`.
    Pyg,
    /// A `Sequential` that has a `Dropout` after each activation, even at a rate of zero.
    WithDropout,
    /// A bare `Linear`, if the MLP consists of nothing else.
    Bare,
}

/// A field that can hold tensors.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    /// The field's name in Rust, with dots between the names of nested fields.
    pub path: &'static str,
    /// The field's name in PyTorch.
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

/// The `epilogue` field. It needs no entry, but listing it distinguishes one of this crate's layers from a user's
/// struct with the same type name and otherwise the same fields.
pub(crate) const EPILOGUE: Field = special("epilogue");
