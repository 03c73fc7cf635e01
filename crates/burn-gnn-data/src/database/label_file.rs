//! Reads a table of labels for the entities of a database.

use std::path::PathBuf;

use super::{
    Database, LabelRows,
    keys::{Keys, is_named_after, is_named_time},
    reader::{is_same_file, open_table},
    units::TimeScale,
};
use crate::{
    DataError, Field, LabelKind, Labels, Role, Split,
    error::{ensure, listed, quoted, setting},
    file::{blame, blame_line, is_date},
    read::{Columns, Memory, Notes, Table, TableOptions, dialect_options, plain_name},
};

/// Whole numbers with more distinct values than this are regression targets, and not classes.
const MOST_CLASSES: usize = 20;

/// A table of `(entity, time, label)` rows, for [`Database::read_labels`]. An entity may have any number of rows.
///
/// Any setting that you do not give is detected, so a path converts to a `LabelFile`.
///
/// | Column | By default |
/// |---|---|
/// | The entity | The column that has the name of a table's key, or is named after a table |
/// | The time | The column with a name such as `time` or `date`, or else the only column of dates. It is needed unless no table has times |
/// | The split | The column `split`, if there is one, with the values `train`, `valid` and `test` |
/// | The label | The column `label`, or else the only other column. Rows to predict need none |
#[derive(Debug, Clone)]
pub struct LabelFile {
    path: PathBuf,
    table: Option<String>,
    entity: Option<String>,
    time: Option<String>,
    split: Option<String>,
    label: Option<String>,
    has_labels: bool,
    kind: Option<LabelKind>,
    positive_class: Option<String>,
    options: TableOptions,
}

impl LabelFile {
    /// Creates a label file whose settings are all detected.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            table: None,
            entity: None,
            time: None,
            split: None,
            label: None,
            has_labels: true,
            kind: None,
            positive_class: None,
            options: TableOptions::default(),
        }
    }

    /// Sets the table that the entities are rows of.
    #[must_use]
    pub fn of_table(self, table: impl Into<String>) -> Self {
        Self { table: Some(table.into()), ..self }
    }

    /// Sets the column with the entities' keys.
    #[must_use]
    pub fn with_id(self, column: impl Into<String>) -> Self {
        Self { entity: Some(column.into()), ..self }
    }

    /// Sets the column with the time at which each prediction is made.
    #[must_use]
    pub fn with_times(self, column: impl Into<String>) -> Self {
        Self { time: Some(column.into()), ..self }
    }

    /// Sets the column that assigns each row to a split.
    #[must_use]
    pub fn with_split(self, column: impl Into<String>) -> Self {
        Self { split: Some(column.into()), ..self }
    }

    /// Sets the column with the labels. A row whose label is missing is in no split.
    #[must_use]
    pub fn with_label(self, column: impl Into<String>) -> Self {
        Self { label: Some(column.into()), ..self }
    }

    /// Reads only the entities and the times.
    #[must_use]
    pub fn without_labels(self) -> Self {
        Self { has_labels: false, ..self }
    }

    /// Sets the kind of labels.
    ///
    /// By default, 0 and 1, yes and no, or true and false are binary labels. Other text is classes, and so are whole
    /// numbers with at most 20 distinct values. Any other numbers are regression targets.
    #[must_use]
    pub fn with_kind(self, kind: LabelKind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// Makes the labels binary: whether a row has this class.
    #[must_use]
    pub fn with_positive_class(self, class: impl Into<String>) -> Self {
        Self { positive_class: Some(class.into()), ..self }
    }

    dialect_options!();

    pub(super) fn read(&self, database: &Database, notes: &Notes) -> Result<LabelRows, DataError> {
        ensure!(
            !database.paths.iter().any(|path| is_same_file(path, &self.path)),
            blame(&self.path),
            "it is also a table of the schema, so a model could see its labels; remove it from the schema"
        );
        let keys = database.schema.tables.values().flat_map(|table| &table.key);
        let table = open_table(&self.path, &self.options, keys.chain(&self.entity).chain(&self.label), notes)?;
        let (entity, of_table) = self.entity_column(&table, database)?;
        let time = self.time_column(&table, database)?;
        let split = self
            .split
            .as_ref()
            .filter(|_| self.has_labels)
            .map(|name| table.column(name))
            .transpose()?
            .or(table.column("split").ok());
        let label = self.label_column(&table, &[Some(entity), time, split])?;

        let unread = Vec::from_iter((0..table.width()).filter(|&column| ![time, label].contains(&Some(column))));
        let roles = Vec::from_iter(time.map(|column| (Role::Times, column)));
        let mut columns = Columns::new(&table, &unread, &roles, &Memory)?;
        let (mut ids, mut time_texts, mut splits) = (Keys::new(&table, entity), Vec::new(), Vec::new());
        let known = &database.graph.nodes[of_table];
        table.scan(|line, cells| {
            let blame = blame_line(&self.path, line);
            if let Some(id) = ids.push(cells).filter(|id| known.position(id).is_none()) {
                return Err(blame(format!(
                    "the table {} has no row with the key {}",
                    quoted(known.name()),
                    quoted(id)
                )));
            }
            time_texts.extend(time.map(|column| cells[column].to_string()));
            if let Some(column) = split.filter(|_| label.is_some()) {
                splits.push(Split::from_name(&cells[column]).map_err(|cause| blame(cause.to_string()))?);
            }
            columns.push(line, cells)
        })?;
        let entities = Vec::from_iter(ids.values().filter_map(|id| Some(known.position(id)? as u32)));
        ensure!(!entities.is_empty(), blame(&self.path), "it has no rows");

        let fields = columns.finish()?;
        let times = fields.times().map_or_else(|| vec![0.0; entities.len()], Vec::from);
        if let Some(column) = time {
            TimeScale::of(&self.path, table.sample(column), &times).check_against(&database.time_scales)?;
        }
        self.check_times(database, of_table, (&entities, &times), label.is_some(), notes)?;
        let mut rows = LabelRows::new(database, of_table, &entities, times)?;
        if let Some(column) = time {
            rows.add_key(&table.name(column), time_texts);
        }
        if let Some(column) = label {
            let labels = fields.require(&*table.name(column)).and_then(|field| self.labels(field));
            rows.labels = Some(labels.map_err(|error| error.within(&self.path))?);
            rows.splits = split.map(|_| splits);
        }
        Ok(rows)
    }

    /// The column of the entities, and their table.
    fn entity_column(&self, table: &Table, database: &Database) -> Result<(usize, usize), DataError> {
        let columns = match &self.entity {
            Some(name) => vec![table.column(name)?],
            None => Vec::from_iter(0..table.width()),
        };
        let tables = match &self.table {
            Some(name) => vec![database.graph.node_type(name)?],
            None => Vec::from_iter(0..database.graph.nodes.len()),
        };
        let name_of = |of_table: usize| database.graph.nodes[of_table].name();
        let is_named = |&(column, of_table): &(usize, usize)| is_named_after(&table.name(column), name_of(of_table));
        let is_key = |&(column, of_table): &(usize, usize)| {
            database
                .table_schema(of_table)
                .key
                .as_ref()
                .is_some_and(|key| plain_name(key) == table.plain_name(column))
        };
        let all = columns.iter().flat_map(|&column| tables.iter().map(move |&of_table| (column, of_table)));
        let all = Vec::from_iter(all.filter(|&(_, of_table)| database.table_schema(of_table).key.is_some()));
        let choices =
            [all.iter().copied().filter(is_named).collect(), all.iter().copied().filter(is_key).collect(), all];
        match choices.into_iter().find(|choice: &Vec<_>| !choice.is_empty()).as_deref() {
            Some(&[only]) => Ok(only),
            Some(_) => Err(blame(&self.path)(format!(
                "state which column holds the entities with {}, and their table with {}; the columns are {}",
                setting("with_id", "--id COLUMN"),
                setting("of_table", "--table TABLE"),
                listed((0..table.width()).map(|column| table.name(column)))
            ))),
            None => Err(DataError::Invalid("the table that the labels are about needs a `key` in the schema".into())),
        }
    }

    fn time_column(&self, table: &Table, database: &Database) -> Result<Option<usize>, DataError> {
        if let Some(name) = &self.time {
            return table.column(name).map(Some);
        }
        let mut found = Vec::from_iter((0..table.width()).filter(|&column| is_named_time(&table.name(column))));
        if found.is_empty() {
            found.extend(
                (0..table.width())
                    .filter(|&column| table.is_of_times(column) || table.sample(column).next().is_some_and(is_date)),
            );
        }
        ensure!(
            found.len() == 1 || (found.is_empty() && !database.graph.has_times()),
            blame(&self.path),
            "each row needs the time at which its prediction is made; state the column with {}",
            setting("with_times", "--time COLUMN")
        );
        Ok(found.pop())
    }

    fn label_column(&self, table: &Table, taken: &[Option<usize>]) -> Result<Option<usize>, DataError> {
        if !self.has_labels {
            return Ok(None);
        }
        if let Some(name) = &self.label {
            return table.column(name).map(Some);
        }
        let is_free = |&column: &usize| !taken.contains(&Some(column)) && !table.is_unnamed(column);
        let mut free = Vec::from_iter((0..table.width()).filter(is_free));
        if let Some(&named) = free.iter().find(|&&column| table.plain_name(column) == "label") {
            return Ok(Some(named));
        }
        ensure!(
            free.len() < 2,
            blame(&self.path),
            "any of the columns {} could hold the labels; state which does with {}",
            listed(free.iter().map(|&column| table.name(column))),
            setting("with_label", "--label COLUMN")
        );
        Ok(free.pop())
    }

    fn labels(&self, field: &Field) -> Result<Labels, DataError> {
        if let Some(class) = &self.positive_class {
            return Labels::from_field(field, LabelKind::Classes)?.with_positive_class(class);
        }
        if let Some(kind) = self.kind {
            return Labels::from_field(field, kind);
        }
        let are_classes = |numbers: &[f64]| {
            let known = numbers.iter().filter(|number| !number.is_nan());
            let distinct = foldhash::HashSet::from_iter(known.clone().map(|number| number.to_bits()));
            distinct.len() <= MOST_CLASSES && known.clone().all(|number| number.fract() == 0.0)
        };
        if field.names().is_none() && !field.as_numbers().is_some_and(are_classes) {
            return Labels::from_field(field, LabelKind::Values);
        }
        let classes = Labels::from_field(field, LabelKind::Classes)?;
        match classes.positive_class().map(|class| classes.name(class).into_owned()) {
            Some(class) => classes.with_positive_class(&class),
            None => Ok(classes),
        }
    }

    /// Looks for signs that the labels' times do not mean what the tables' times do.
    fn check_times(
        &self,
        database: &Database,
        table: usize,
        (entities, times): (&[u32], &[f64]),
        are_labelled: bool,
        notes: &Notes,
    ) -> Result<(), DataError> {
        let rows = entities.iter().zip(times);
        let blind = rows.filter(|&(&entity, &time)| !database.is_visible(table, entity, time)).count();
        if blind > 0 {
            let cause = format!(
                "{blind} of its {} rows are not later than the time of their entity in {}, so the model sees nothing of \
                 that entity. If a row is known at its own time, set `includes_own_time = true` in the schema",
                entities.len(),
                quoted(database.graph.nodes[table].name())
            );
            ensure!(2 * blind <= entities.len(), blame(&self.path), "{cause}");
            notes.warn(&self.path, cause);
        }
        if !database.graph.has_times() {
            return Ok(());
        }
        const UNITS: &str = "check that the labels and the tables give their times in the same unit";
        let of_tables = database.graph.nodes.iter().filter_map(|set| set.fields.times()).flatten();
        let first = of_tables.copied().fold(f64::INFINITY, f64::min);
        let sees_any = times.iter().any(|&time| database.time_bound().admits(first, time));
        ensure!(sees_any, blame(&self.path), "all its times are before the first row of any table; {UNITS}");
        let present = database.graph.present();
        if are_labelled && times.iter().all(|&time| time > present) {
            notes.warn(&self.path, format!("all its times are after the last row of any table; {UNITS}"));
        }
        Ok(())
    }
}

impl<P: Into<PathBuf>> From<P> for LabelFile {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
