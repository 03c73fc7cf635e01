use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use burn::{prelude::*, tensor::DType};

use crate::{
    data::{Field, Fields, Role, Sample},
    graph::{Codes, Index, upload},
};

/// The fields and ids of a batch's nodes of one type, or of its edges of one relation.
///
/// Each field is copied to the device on first use.
#[derive(Debug, Clone)]
pub struct Rows {
    uploads: Arc<Uploads>,
    /// The device, including the autodiff context that the returned tensors get.
    device: Device,
    pub(crate) replaced_features: Option<Tensor<2>>,
}

/// The fields that have been uploaded so far. They have no autodiff, so that training and evaluation can share them.
#[derive(Debug)]
pub(crate) struct Uploads {
    /// How error messages refer to these rows.
    noun: String,
    fields: Fields,
    sample: Arc<Sample>,
    set: Set,
    ids: Index,
    dtype: Option<DType>,
    floats: Mutex<BTreeMap<Role, Tensor<2>>>,
    codes: OnceLock<Codes>,
    dense_codes: OnceLock<Tensor<2>>,
    /// Whether `ids` was called. A model that calls it identifies nodes by index, so the node ids must be saved with
    /// it.
    has_given_ids: AtomicBool,
}

/// One of a sample's node sets or edge sets.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Set {
    Nodes(usize),
    Edges(usize),
}

impl Uploads {
    pub fn new(sample: &Arc<Sample>, set: Set, device: &Device, dtype: Option<DType>) -> Arc<Self> {
        let (noun, fields, ids) = match set {
            Set::Nodes(at) => {
                let nodes = &sample.graph().node_sets()[at];
                (format!("`{}` nodes", nodes.name()), nodes.fields(), &sample.node_ids()[at])
            }
            Set::Edges(at) => {
                let edges = &sample.graph().edge_sets()[at];
                (format!("`{}` edges", edges.relation().name()), edges.fields(), &sample.edge_ids()[at])
            }
        };
        let trained = match set {
            Set::Nodes(at) => sample.graph().node_sets()[at].trained_count(),
            Set::Edges(_) => None,
        };
        Arc::new(Self {
            noun,
            fields: fields.clone(),
            sample: sample.clone(),
            set,
            ids: Index::of_nodes(ids.clone(), trained, device),
            dtype,
            floats: Mutex::default(),
            codes: OnceLock::new(),
            dense_codes: OnceLock::new(),
            has_given_ids: AtomicBool::new(false),
        })
    }

    #[track_caller]
    fn ages(&self) -> Vec<f64> {
        let ages = match self.set {
            Set::Nodes(at) => self.sample.node_ages(at),
            Set::Edges(at) => self.sample.edge_ages(at),
        };
        let Some(ages) = ages else {
            panic!(
                "`ages()` needs a `Role::Times` field on the batch's {}, and sampling with `Neighbors::with_time_bound`",
                self.noun
            )
        };
        ages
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
    pub(crate) fn new(uploads: Arc<Uploads>, device: &Device) -> Self {
        Self { uploads, device: device.clone(), replaced_features: None }
    }

    /// Returns the index of each node or edge in the graph that the batch was sampled from.
    ///
    /// When a predictor runs the model, each node gets the index that the node with the same id had in training.
    pub fn ids(&self) -> Index {
        self.uploads.has_given_ids.store(true, Ordering::Relaxed);
        self.uploads.ids.clone()
    }

    #[cfg(feature = "train")]
    pub(crate) fn has_given_ids(&self) -> bool {
        self.uploads.has_given_ids.load(Ordering::Relaxed)
    }

    /// Returns the fields of these nodes or edges, on the host.
    pub fn fields(&self) -> &Fields {
        &self.uploads.fields
    }

    /// Returns a field as a tensor of shape `[rows, width]`. Categorical features are one-hot encoded.
    ///
    /// # Panics
    ///
    /// If there is no such field. The other methods that return tensors also panic if their field is missing.
    ///
    /// Also if the field is [`Role::Times`], and the batch's dtype would round a time by half a unit or more, as f32
    /// does to Unix timestamps. Use [`ages`](Self::ages) for such times.
    #[track_caller]
    pub fn field(&self, role: impl Into<Role>) -> Tensor<2> {
        let (role, uploads) = (role.into(), &self.uploads);
        if let (Role::Features, Some(replaced)) = (&role, &self.replaced_features) {
            return replaced.clone();
        }
        let host = uploads.host(role.clone());
        expect_exact_times(&role, host, uploads.ids.device(), uploads.dtype);
        let mut floats = uploads.floats.lock().unwrap_or_else(PoisonError::into_inner);
        in_context(
            floats
                .entry(role)
                .or_insert_with(|| upload_field(host, uploads.ids.device(), uploads.dtype))
                .clone(),
            &self.device,
        )
    }

    /// Returns the age of each node or edge, as `[rows, 1]`: its seed's time minus its own [`Role::Times`].
    ///
    /// The subtraction is done in f64. The result is f32 even in a half-precision batch, because f16 overflows at about
    /// 18 hours' worth of seconds. Scale the ages before you cast them, or use [`age_features`](Self::age_features).
    #[track_caller]
    pub fn ages(&self) -> Tensor<2> {
        let ages = self.uploads.ages();
        let rows = ages.len();
        in_context(upload::floats(ages, [rows, 1], self.uploads.ids.device(), DType::F32), &self.device)
    }

    #[track_caller]
    pub(crate) fn ages_on_host(&self) -> Vec<f64> {
        self.uploads.ages()
    }

    /// The number of features that [`age_features`](Self::age_features) returns.
    pub const AGE_FEATURES: usize = 32;

    /// Returns the [ages](Self::ages) in a form that a layer can take, as `[rows, AGE_FEATURES]`.
    ///
    /// `ln(1 + age)` is interpolated linearly between the features of the two nearest integers. A linear layer on them
    /// is a piecewise linear function of the log of the age, so it needs no scaling for any unit from days to
    /// milliseconds.
    #[track_caller]
    pub fn age_features(&self) -> Tensor<2> {
        let (ages, width) = (self.uploads.ages(), Self::AGE_FEATURES);
        let mut features = vec![0.0; ages.len() * width];
        for (age, row) in ages.iter().zip(features.chunks_exact_mut(width)) {
            let position = age.max(0.0).ln_1p().min((width - 1) as f64) as f32;
            let below = (position as usize).min(width - 2);
            row[below + 1] = position - below as f32;
            row[below] = 1.0 - row[below + 1];
        }
        let Uploads { ids, dtype, .. } = &*self.uploads;
        in_context(upload::rows(features.into(), [ages.len(), width], ids.device(), *dtype), &self.device)
    }

    /// Returns the numeric features, as `[rows, features]`.
    #[track_caller]
    pub fn features(&self) -> Tensor<2> {
        self.field(Role::Features)
    }

    /// Returns the categorical features as integer category indices, for a [`CodeEncoder`](crate::nn::CodeEncoder).
    #[track_caller]
    pub fn codes(&self) -> Codes {
        let (uploads, host) = (&self.uploads, self.uploads.host(Role::Codes));
        uploads
            .codes
            .get_or_init(|| Codes::new(host, uploads.ids.device()).expect("a batch's codes fit 31 bits"))
            .clone()
    }

    /// Returns the numeric features concatenated with the categorical features, or whichever of the two exists.
    ///
    /// Categorical features are one-hot encoded, or [hashed](Fields::input_width) if their vocabulary is large. To
    /// learn an embedding for each category instead, use an [`InputEncoder`](super::InputEncoder).
    #[track_caller]
    pub fn inputs(&self) -> Tensor<2> {
        let has_features = self.replaced_features.is_some() || self.fields().get(Role::Features).is_some();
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
            (true, Some(_)) => Tensor::cat(vec![self.features(), self.dense_codes()], 1),
            (true, None) => self.features(),
            (false, Some(_)) => self.dense_codes(),
            (false, None) => panic!(
                "the batch's {} have no numeric or categorical features; add some with `with_inputs` or \
                 `with_constant_input`, or learn an `EmbeddingTable`",
                self.uploads.noun
            ),
        }
    }

    fn dense_codes(&self) -> Tensor<2> {
        let Uploads { ids, dtype, dense_codes, .. } = &*self.uploads;
        let upload = || upload_field(&self.uploads.host(Role::Codes).to_inputs(), ids.device(), *dtype);
        in_context(dense_codes.get_or_init(upload).clone(), &self.device)
    }
}

/// Panics if rounding to the device's dtype would change the order of the times or the differences between them.
#[track_caller]
pub(crate) fn expect_exact_times(role: &Role, field: &Field, device: &Device, dtype: Option<DType>) {
    let Some(times) = field.as_numbers().filter(|_| *role == Role::Times) else {
        return;
    };
    let dtype = dtype.unwrap_or_else(|| device.settings().float_dtype.into());
    // Fields are converted to f32 for the upload, so a wider dtype is no more exact.
    let rounded = |time: f64| match dtype {
        DType::F16 => half::f16::from_f64(time).to_f64(),
        DType::BF16 => half::bf16::from_f64(time).to_f64(),
        _ => f64::from(time as f32),
    };
    if let Some(&time) = times.iter().find(|&&time| (rounded(time) - time).abs() >= 0.5) {
        panic!(
            "the time {time} would become {} on the device; use `ages()`, or read the times in f64 from `fields()`",
            rounded(time)
        );
    }
}

pub(crate) fn upload_field(field: &Field, device: &Device, dtype: Option<DType>) -> Tensor<2> {
    upload::rows(field.to_floats(), [field.rows(), field.width()], device, dtype)
}

/// Gives a constant tensor the device's autodiff context, so that a model's dropout is applied to it.
pub(crate) fn in_context(tensor: Tensor<2>, device: &Device) -> Tensor<2> {
    match device.gradient_checkpointing_strategy() {
        Some(strategy) => tensor.autodiff().with_gradient_checkpointing_strategy(strategy),
        None => tensor,
    }
}
