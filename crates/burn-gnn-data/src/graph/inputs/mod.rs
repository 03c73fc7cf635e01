//! Encodes a table's columns as model inputs. `with_inputs` declares the encodings, and they are fitted once the split
//! is known.

mod categories;
mod column;
mod dense;
mod input;
mod parts;
mod scaling;
mod tally;

pub(crate) use categories::Vocabulary;
pub(crate) use column::{Column, Encoding, numbers, place};
pub use input::Input;
pub(crate) use parts::{Fit, Inputs, Part};
pub(crate) use tally::Tally;

use crate::{DataError, Field, Fields, GraphData, Role};

/// The number of hops that covers the receptive field of most models.
const NEAR_HOPS: usize = 3;

impl Fields {
    /// The raw columns that the numeric and categorical features are encoded from. A field that was set directly counts
    /// as its own raw column.
    pub(crate) fn inputs(&self) -> Inputs {
        let mut inputs = self.inputs.clone();
        for role in [Role::Features, Role::Codes] {
            let is_made = inputs.columns().any(|column| role_of(column) == role);
            if let Some(field) = self.get(role.clone()).filter(|_| !is_made) {
                inputs
                    .parts
                    .push(Part { column: Column::given(role, field), field: field.clone(), fit: Fit::Fixed });
            }
        }
        inputs
    }

    /// The raw values of a field, before it was encoded as an input.
    pub(crate) fn original(&self, role: &Role) -> Option<&Field> {
        let part = |is_it: &dyn Fn(&Role) -> bool| {
            let mut parts = self.inputs.parts.iter();
            Some(&parts.find(|part| is_it(&part.column.source))?.field)
        };
        let is_made = self.inputs.columns().any(|column| role_of(column) == *role);
        part(&|own| own == role)
            .or_else(|| self.get(role.clone()).filter(|_| !is_made))
            .or_else(|| part(&|own| own.matches(role)))
    }

    /// Removes these columns from the named fields, and returns the existing inputs with the columns appended.
    pub(crate) fn take_inputs(&mut self, columns: impl IntoIterator<Item: Into<Input>>) -> Result<Inputs, DataError> {
        let mut inputs = self.inputs();
        for Input { field: role, kind } in columns.into_iter().map(Into::into) {
            let (field, source) = (self.require(role.clone())?.clone(), self.resolve(role));
            if matches!(source, Role::Named(_)) {
                self.remove(source.clone());
            }
            let column = Column::declared(source, kind, &field)?;
            let fit = match column.encoding {
                Encoding::Numbers(_) | Encoding::Categories(_) => Fit::Provisional,
                _ => Fit::Fixed,
            };
            inputs.parts.push(Part { column, field, fit });
        }
        Ok(inputs)
    }

    /// Encodes `inputs` into the numeric and categorical features. `owner` names the rows in messages.
    pub(crate) fn encode(&mut self, inputs: Inputs, owner: &str, tally: &mut Tally) -> Result<(), DataError> {
        let features = inputs.features(owner, tally)?;
        let codes = inputs.codes(owner, tally)?;
        for (role, field) in [(Role::Features, features), (Role::Codes, codes)] {
            match field {
                Some(field) => self.insert(role, field)?,
                None => _ = self.remove(role),
            }
        }
        self.inputs = inputs;
        Ok(())
    }

    pub(crate) fn set_inputs(&mut self, inputs: Inputs) -> Result<(), DataError> {
        self.encode(inputs, "", &mut Tally::default())
    }

    /// Frees the unnormalised copy of features that were only row-normalised. It is not needed, because normalising a
    /// row twice changes nothing.
    pub(crate) fn drop_unscaled_features(&mut self) {
        let scaled = self.get(Role::Features).cloned();
        if self.inputs.numeric().count() == 1 && !self.inputs.is_on_disk {
            let mut parts = self.inputs.parts.iter_mut();
            let given = parts.find(|part| matches!(part.column.encoding, Encoding::Floats { .. }));
            if let Some((part, scaled)) = given.zip(scaled) {
                part.field = scaled;
            }
        }
    }

    /// Whether a split would change the inputs.
    pub(crate) fn has_inputs_to_fit(&self) -> bool {
        self.inputs.parts.iter().any(|part| part.fit != Fit::Fixed)
    }

    /// Fits the encodings on `rows`, or on all rows if that is `None`, and then encodes all rows.
    pub(crate) fn fit_inputs(&mut self, rows: Option<&[u32]>, fit: Fit) -> Result<(), DataError> {
        self.refit(|part| (part.column.fitted_on(&part.field, rows), fit))
    }

    /// Fits the encodings on the training rows, and then encodes all rows.
    ///
    /// The nodes `around` the training nodes also send messages during training, so their categories are included in
    /// the fit. Their numeric values are included only for a column that is constant over the training rows.
    pub(crate) fn fit_inputs_around(
        &mut self,
        training: &[u32],
        around: impl Fn() -> Vec<u32>,
    ) -> Result<(), DataError> {
        let around = std::cell::LazyCell::new(around);
        self.refit(|part| {
            let fitted = part.column.fitted_on(&part.field, Some(training));
            match &fitted.encoding {
                Encoding::Numbers(scaling) if !scaling.is_constant() => (fitted, Fit::Training),
                _ => (part.column.fitted_on(&part.field, Some(&around)), Fit::Training),
            }
        })
    }

    /// Encodes the columns with the encodings of `fitted`, the corresponding set of another graph.
    pub(crate) fn fit_inputs_as(&mut self, fitted: &Self) -> Result<(), DataError> {
        let pairs = || self.inputs.parts.iter().zip(&fitted.inputs.parts);
        let shares_rows = self.inputs.parts.len() == fitted.inputs.parts.len()
            && pairs().all(|(own, other)| own.field.is_copy_of(&other.field));
        if shares_rows && self.has_inputs_to_fit() {
            for role in [Role::Features, Role::Codes] {
                if let Some(field) = fitted.get(role.clone()) {
                    self.insert(role, field.clone())?;
                }
            }
            self.inputs = fitted.inputs.clone();
            return Ok(());
        }
        self.refit(|part| {
            let mut others = fitted.inputs.parts.iter();
            let same = others.find(|other| other.column.source == part.column.source);
            let same = same.unwrap_or(part);
            (same.column.clone(), same.fit)
        })
    }

    fn refit(&mut self, fitted: impl Fn(&Part) -> (Column, Fit)) -> Result<(), DataError> {
        let mut inputs = self.inputs.clone();
        for part in (inputs.parts.iter_mut()).filter(|part| part.fit != Fit::Fixed) {
            (part.column, part.fit) = fitted(part);
        }
        if inputs.columns().eq(self.inputs.columns()) {
            self.inputs = inputs;
            return Ok(());
        }
        self.set_inputs(inputs)
    }

    /// Drops the raw columns of a role whose field is being replaced or removed.
    pub(super) fn forget_inputs_of(&mut self, role: &Role) {
        (self.inputs.parts).retain(|part| role_of(&part.column) != *role);
        if *role == Role::Features {
            self.inputs.normalized.clear();
        }
    }

    /// Concatenates the inputs of all parts, if all were encoded from the same columns. A column whose encoding differs
    /// between the parts is refitted on the concatenated rows.
    pub(super) fn stack_inputs(all: &[&Self]) -> Option<Inputs> {
        if all.iter().all(|fields| fields.inputs.parts.is_empty()) {
            return None;
        }
        let all = Vec::from_iter(all.iter().map(|fields| fields.inputs()));
        let mut stacked = all[0].clone();
        let is_alike = |own: &Inputs| own.parts.len() == stacked.parts.len() && own.normalized == stacked.normalized;
        all.iter().all(is_alike).then_some(())?;
        for (at, part) in stacked.parts.iter_mut().enumerate() {
            let own = || all.iter().map(|inputs| &inputs.parts[at]);
            own().all(|own| own.column.source == part.column.source).then_some(())?;
            part.field = Field::stack(&Vec::from_iter(own().map(|own| &own.field)))?;
            if own().any(|own| own.column != part.column) {
                part.column = part.column.fitted_on(&part.field, None);
            }
        }
        Some(stacked)
    }
}

/// The role of the field that a column is encoded into.
fn role_of(column: &Column) -> Role {
    match column.feature_width() {
        Some(_) => Role::Features,
        None => Role::Codes,
    }
}

impl GraphData {
    /// Fits the encodings of `with_inputs` on all rows, and prevents a split from refitting them.
    ///
    /// Use this with weights from version 0.1.0, which were trained on inputs that were fitted this way. Such weights
    /// are saved without their preprocessing, so they give correct results only on the files that they were trained on.
    pub fn with_inputs_fitted_on_all_rows(mut self) -> Result<Self, DataError> {
        for fields in self.fields_mut() {
            fields.fit_inputs(None, Fit::Fixed)?;
        }
        Ok(self)
    }

    /// Keeps the present encodings, whatever split is set later.
    pub(crate) fn fix_inputs(&mut self) {
        self.fields_mut()
            .flat_map(|fields| &mut fields.inputs.parts)
            .for_each(|part| part.fit = Fit::Fixed);
    }

    /// A column of `with_inputs` that no split has fitted yet.
    #[doc(hidden)]
    pub fn unfitted_input(&self) -> Option<&Role> {
        let of_nodes = self.nodes.iter().map(|set| &set.fields);
        let all = of_nodes.chain(self.edges.iter().map(|set| &set.fields));
        let mut parts = all.flat_map(|fields| &fields.inputs.parts);
        Some(&parts.find(|part| part.fit == Fit::Provisional)?.column.source)
    }

    /// Fits the inputs of one node set on its training nodes. Every other set is fitted on all its rows, because none
    /// of them is held out.
    pub(crate) fn fit_inputs_on_nodes(
        &mut self,
        set: usize,
        training: &[u32],
        held_out: &[&[u32]],
    ) -> Result<(), DataError> {
        let before = self.clone();
        let around = || {
            let mut is_near = before.near(set, training);
            held_out.iter().copied().flatten().for_each(|&node| is_near[node as usize] = false);
            Vec::from_iter((0..is_near.len() as u32).filter(|&node| is_near[node as usize]))
        };
        for (own, fields) in self.fields_mut().enumerate().filter(|(_, fields)| fields.has_inputs_to_fit()) {
            if own == set {
                fields.fit_inputs_around(training, around)?;
            } else {
                fields.fit_inputs(None, Fit::Training)?;
            }
        }
        Ok(())
    }

    /// For each node of a set, whether it is within `NEAR_HOPS` hops of `nodes`, along edges in either direction.
    fn near(&self, set: usize, nodes: &[u32]) -> Vec<bool> {
        let mut reached = Vec::from_iter(self.nodes.iter().map(|own| vec![false; own.count()]));
        nodes.iter().for_each(|&node| reached[set][node as usize] = true);
        for _ in 0..NEAR_HOPS {
            let before = reached.clone();
            for (edges, &[from, to]) in self.edges.iter().zip(&self.ends) {
                for (source, target) in edges.topology.edges() {
                    reached[from][source as usize] |= before[to][target as usize];
                    reached[to][target as usize] |= before[from][source as usize];
                }
            }
        }
        reached.swap_remove(set)
    }

    /// Fits each set's inputs on the rows that `rows` returns, or on all rows for `None`. The index passed to `rows`
    /// counts the node sets first, and then the edge sets.
    pub(crate) fn fit_inputs(&mut self, rows: impl Fn(&Self, usize) -> Option<Vec<u32>>) -> Result<(), DataError> {
        let before = self.clone();
        let sets = self.fields_mut().enumerate();
        for (set, fields) in sets.filter(|(_, fields)| fields.has_inputs_to_fit()) {
            fields.fit_inputs(rows(&before, set).as_deref(), Fit::Training)?;
        }
        Ok(())
    }

    /// Encodes each set's inputs with the encodings of `fitted`, a graph with the same sets.
    pub(crate) fn fit_inputs_as(&mut self, fitted: &Self) -> Result<(), DataError> {
        let mut fitted = fitted.clone();
        let mut pairs = self.fields_mut().zip(fitted.fields_mut());
        pairs.try_for_each(|(own, fitted)| own.fit_inputs_as(fitted))
    }

    fn fields_mut(&mut self) -> impl Iterator<Item = &mut Fields> {
        let of_nodes = self.nodes.iter_mut().map(|set| &mut set.fields);
        of_nodes.chain(self.edges.iter_mut().map(|set| &mut set.fields))
    }
}
