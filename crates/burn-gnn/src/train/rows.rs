use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use burn::{prelude::*, tensor::DType};

use crate::{
    data::{Field, Fields, Role},
    graph::{Codes, Ids, Index, upload},
};

/// A batch's nodes of one type, or its edges of one relation. Each field is uploaded on first use.
#[derive(Debug, Clone)]
pub struct Rows {
    uploads: Arc<Uploads>,
    /// With the autodiff context that tensors are given.
    device: Device,
    pub(super) replaced_features: Option<Tensor<2>>,
}

/// What is on the device, without autodiff, so that training and evaluation share it.
#[derive(Debug)]
pub(super) struct Uploads {
    /// For messages.
    noun: String,
    fields: Fields,
    ids: Index,
    dtype: Option<DType>,
    floats: Mutex<BTreeMap<Role, Tensor<2>>>,
    codes: OnceLock<Codes>,
}

impl Uploads {
    pub fn new(
        noun: String,
        fields: &Fields,
        ids: &Ids,
        device: &Device,
        dtype: Option<DType>,
    ) -> Arc<Self> {
        Arc::new(Self {
            noun,
            fields: fields.clone(),
            ids: Index::from_ids(ids.clone(), device),
            dtype,
            floats: Mutex::default(),
            codes: OnceLock::new(),
        })
    }

    #[track_caller]
    fn host(&self, role: Role) -> &Field {
        match self.fields.require(role) {
            Ok(field) => field,
            Err(error) => panic!("for the batch's {}, {error}", self.noun),
        }
    }
}

impl Rows {
    pub(super) fn new(uploads: Arc<Uploads>, device: &Device) -> Self {
        Self {
            uploads,
            device: device.clone(),
            replaced_features: None,
        }
    }

    /// Their numbers in the graph that the batch was drawn from.
    pub fn ids(&self) -> Index {
        self.uploads.ids.clone()
    }

    /// Their fields, on the host.
    pub fn fields(&self) -> &Fields {
        &self.uploads.fields
    }

    /// A field as `[rows, width]`, with codes one-hot.
    ///
    /// # Panics
    ///
    /// If there is no such field, as do the methods below.
    #[track_caller]
    pub fn field(&self, role: impl Into<Role>) -> Tensor<2> {
        let (role, uploads) = (role.into(), &self.uploads);
        if let (Role::Features, Some(replaced)) = (&role, &self.replaced_features) {
            return replaced.clone();
        }
        let host = uploads.host(role.clone());
        let mut floats = uploads
            .floats
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        in_context(
            floats
                .entry(role)
                .or_insert_with(|| upload_field(host, uploads.ids.device(), uploads.dtype))
                .clone(),
            &self.device,
        )
    }

    /// The numeric inputs.
    #[track_caller]
    pub fn features(&self) -> Tensor<2> {
        self.field(Role::Features)
    }

    /// The categorical inputs, for a [`CodeEncoder`](crate::nn::CodeEncoder).
    #[track_caller]
    pub fn codes(&self) -> Codes {
        let (uploads, host) = (&self.uploads, self.uploads.host(Role::Codes));
        uploads
            .codes
            .get_or_init(|| {
                Codes::new(host, uploads.ids.device()).expect("a batch's codes fit 31 bits")
            })
            .clone()
    }

    /// The features and the one-hot codes, whichever there are, side by side.
    #[track_caller]
    pub fn inputs(&self) -> Tensor<2> {
        let has_features =
            self.replaced_features.is_some() || self.fields().get(Role::Features).is_some();
        match (has_features, self.fields().get(Role::Codes)) {
            (true, Some(_)) if self.fields().rows() == 0 => in_context(
                upload::rows(
                    Arc::default(),
                    [0, self.fields().input_width()],
                    self.uploads.ids.device(),
                    self.uploads.dtype,
                ),
                &self.device,
            ),
            (true, Some(_)) => Tensor::cat(vec![self.features(), self.field(Role::Codes)], 1),
            (true, None) => self.features(),
            (false, Some(_)) => self.field(Role::Codes),
            (false, None) => panic!(
                "the batch's {} have no features or codes; make some with `with_inputs` or `with_constant_input`, or learn an `EmbeddingTable`",
                self.uploads.noun
            ),
        }
    }
}

pub(super) fn upload_field(field: &Field, device: &Device, dtype: Option<DType>) -> Tensor<2> {
    upload::rows(
        field.to_floats(),
        [field.rows(), field.width()],
        device,
        dtype,
    )
}

/// Gives a constant the device's autodiff context, in which a model's dropout acts on it.
pub(super) fn in_context(tensor: Tensor<2>, device: &Device) -> Tensor<2> {
    match device.gradient_checkpointing_strategy() {
        Some(strategy) => tensor
            .autodiff()
            .with_gradient_checkpointing_strategy(strategy),
        None => tensor,
    }
}
