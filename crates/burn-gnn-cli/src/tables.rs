//! Predicts labels at points in time from a folder of tables.

use std::path::Path;

use burn::prelude::*;
use burn_gnn::{
    data::{Database, DatabaseReader, LabelFile, LabelKind, LabelRows, Schema},
    prelude::*,
    tables::{TableModel, TableModelConfig},
};
use serde::{Deserialize, Serialize};

use crate::{
    Failure, Report, baseline, options::Options, outputs::free_name, report::OF_LABELS, schema_file,
    table_flags::stating,
};

const FANOUT: [usize; 2] = [8, 4];
const LEARNING_RATE: f64 = 0.01;

/// What is saved with a model.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    schema: Schema,
    /// The table of the entities.
    table: String,
    columns: LabelColumns,
    has_unix_times: bool,
    model: TableModelConfig,
    fanout: Vec<usize>,
}

/// The columns of the label file that the user named.
#[derive(Default, Serialize, Deserialize)]
struct LabelColumns {
    id: Option<String>,
    label: Option<String>,
    split: Option<String>,
}

impl LabelColumns {
    fn with_flags(self, options: &Options) -> Self {
        let given = &options.nodes.files.columns;
        Self {
            id: given.id.clone().or(self.id),
            label: given.label.clone().or(self.label),
            split: given.split.clone().or(self.split),
        }
    }

    fn file(&self, path: &Path, options: &Options) -> LabelFile {
        let file = stating(options.reading.label_file(path), self.id.as_ref(), LabelFile::with_id);
        let file = stating(file, self.split.as_ref(), LabelFile::with_split);
        stating(file, self.label.as_ref(), LabelFile::with_label)
    }
}

pub fn run(options: &Options) -> Result<Report, Failure> {
    let (run, flags) = (&options.run, &options.tables);
    let folder = run.data.as_ref().ok_or("give the folder of tables")?;
    let reader = stating(options.reading.database_reader(folder), flags.labels.as_ref(), DatabaseReader::without_file);
    let device = &run.start(flags.schema.iter().chain(&flags.labels))?;
    match (run.model_file()?, &flags.schema) {
        (Some(_), Some(_)) => Err("a saved model has its own schema, so leave --schema out".into()),
        (Some(file), None) => use_saved(options, &reader, &file, device),
        (None, _) if flags.at.is_some() => Err("--at is for predicting with a saved model".into()),
        (None, Some(path)) => start_anew(options, &reader, schema_file::read(path)?, device),
        (None, None) => {
            let (schema, path) = (reader.detect_schema()?, free_name("schema", "toml"));
            schema_file::write(&path, &schema)?;
            let (path, labels) = (path.display(), if flags.labels.is_some() { "" } else { " --labels FILE" });
            eprintln!("wrote a schema for {} tables to {path}", schema.tables.len());
            let timeless = schema
                .tables
                .iter()
                .filter(|(_, table)| table.time.is_none() && table.time_from.is_none());
            let timeless = Vec::from_iter(timeless.map(|(name, _)| name.as_str()));
            if !timeless.is_empty() {
                eprintln!("These tables have no time, so every label sees all their rows: {}.", timeless.join(", "));
            }
            eprintln!("Check its keys, times and columns. To train, add `--schema {path}{labels}` to this command.");
            Ok(Report::default())
        }
    }
}

fn start_anew(options: &Options, reader: &DatabaseReader, schema: Schema, device: &Device) -> Result<Report, Failure> {
    let (run, flags, given) = (&options.run, &options.tables, &options.nodes.files.columns);
    let path = flags
        .labels
        .as_ref()
        .ok_or("give a table with rows of (entity, time, label) as --labels")?;
    let (database, columns) = (reader.read(&schema)?, LabelColumns::default().with_flags(options));
    let kind = given
        .regression
        .then_some(LabelKind::Values)
        .or(flags.classes.then_some(LabelKind::Classes));
    let file = stating(columns.file(path, options), flags.table.as_ref(), LabelFile::of_table);
    let file =
        stating(stating(file, kind, LabelFile::with_kind), given.positive.as_ref(), LabelFile::with_positive_class);
    let rows = database.read_labels(file)?;
    let dataset = rows.dataset().map_err(|cause| format!("{}: {cause}", path.display()))?;
    describe(&database, &rows, &dataset)?;

    let fanout = if run.fanout.is_empty() { FANOUT.into() } else { run.fanout.clone() };
    let model = TableModelConfig::new(dataset.labels().num_outputs()).with_layers(fanout.len());
    let model = stating(model, run.hidden.map(usize::from), TableModelConfig::with_d_hidden);
    let settings = Settings {
        schema,
        table: rows.table().into(),
        columns,
        has_unix_times: database.has_unix_times(),
        model,
        fanout,
    };
    let model = settings.model.init(dataset.graph(), device);
    train(options, &settings, &task(options, &settings, &database, dataset, device), model, &rows)
}

/// Says what is trained on, so that a wrong guess about the labels shows at once.
fn describe(database: &Database, rows: &LabelRows, dataset: &NodeDataset) -> Result<(), Failure> {
    let (graph, labels) = (database.graph(), dataset.labels());
    let what = match (labels.kind(), labels.num_outputs()) {
        (LabelKind::Classes, ..2) => return Err("all the labels are the same, so there is nothing to learn".into()),
        (LabelKind::Classes, count) => format!("one of {count} classes"),
        (LabelKind::Binary, _) => format!("whether the label is {}", labels.name(0)),
        _ => "a number".into(),
    };
    let [train, valid, test] = Split::ALL.map(|split| dataset.split(split).len());
    eprintln!(
        "{} tables, {} rows, {} foreign keys",
        graph.node_sets().len(),
        graph.num_nodes(),
        graph.num_relations() / 2
    );
    eprintln!(
        "predicting {what} for `{}`: {train} labels to train on, {valid} to validate, {test} to test",
        rows.table()
    );
    Ok(())
}

/// Predicts with a saved model. If the rows have labels, the model is also evaluated, or trained further.
fn use_saved(options: &Options, reader: &DatabaseReader, file: &ModelFile, device: &Device) -> Result<Report, Failure> {
    let (run, preprocessing) = (&options.run, file.preprocessing()?);
    if !run.fanout.is_empty() || run.hidden.is_some() {
        return Err("a saved model for tables keeps its own --fanout and --hidden".into());
    }
    let saved: Settings = file.settings()?;
    let settings = Settings { columns: saved.columns.with_flags(options), ..saved };
    let predictor = file.load(settings.model.init(&preprocessing.outline()?, device), device)?;
    let database = reader.read(&settings.schema)?;
    if database.has_unix_times() != settings.has_unix_times {
        return Err(
            "the tables' times are not in the unit that the model was trained with: one has dates or seconds since \
            1970, and the other has not"
                .into(),
        );
    }

    let (rows, dataset) = match &options.tables.labels {
        None if run.trains() => return Err("training needs --labels".into()),
        None => (database.rows_at(&settings.table, options.tables.at.as_deref())?, None),
        Some(path) => {
            let is_regression = preprocessing.labels().is_some_and(|labels| labels.kind() == LabelKind::Values);
            let kind = if is_regression { LabelKind::Values } else { LabelKind::Classes };
            let labelled = settings.columns.file(path, options).of_table(&settings.table).with_kind(kind);
            let (rows, dataset) = match database.read_labels(labelled) {
                Ok(rows) => {
                    (rows.clone(), rows.dataset().and_then(|dataset| dataset.with_preprocessing(preprocessing)))
                }
                Err(cause) => {
                    let unlabelled = settings.columns.file(path, options).of_table(&settings.table).without_labels();
                    (database.read_labels(unlabelled)?, Err(cause))
                }
            };
            (rows, run.for_loaded_model(dataset.map_err(Failure::from))?)
        }
    };
    let scale = predictor.target_scale();
    let task =
        dataset.map(|dataset| task(options, &settings, &database, dataset, device).with_target_scale(scale.clone()));
    if let Some(task) = task.as_ref().filter(|_| run.trains()) {
        return train(options, &settings, task, predictor.model().clone(), &rows);
    }
    deliver(options, || Ok(predictor.clone()), &settings, &rows)?;
    task.map_or(Ok(Report::default()), |task| report(&task, predictor.model(), &rows))
}

/// The batch size and the number of epochs. Few labels get more epochs, and many get larger mini-batches.
fn schedule(options: &Options, dataset: &NodeDataset) -> (usize, usize) {
    let labels = dataset.split(Split::Train).len().max(1);
    let batch_size = options.run.batch_size().unwrap_or((labels / 32).clamp(32, 512));
    (batch_size, options.run.epochs((200_000 / labels).clamp(5, 20)))
}

fn task(
    options: &Options,
    settings: &Settings,
    database: &Database,
    dataset: NodeDataset,
    device: &Device,
) -> NodeTask {
    let (batch_size, epochs) = schedule(options, &dataset);
    let task = NodeTask::new(dataset, device).with_neighbors(database.neighbors(settings.fanout.clone()));
    let task = options.run.configure(task.with_batch_size(batch_size), epochs);
    if options.nodes.balanced { task.with_balanced_classes() } else { task }
}

fn train(
    options: &Options,
    settings: &Settings,
    task: &NodeTask,
    mut model: TableModel,
    rows: &LabelRows,
) -> Result<Report, Failure> {
    if options.run.trains() {
        let (batch_size, epochs) = schedule(options, task.dataset());
        let steps = task.dataset().split(Split::Train).len().div_ceil(batch_size) * epochs;
        let optimizer = FusedAdamConfig::new().init();
        model = options
            .run
            .finish(task.run(model, optimizer, options.run.decaying_rate(LEARNING_RATE, steps)?)?, &OF_LABELS);
    }
    deliver(options, || Ok(task.predictor(&model)?), settings, rows)?;
    report(task, &model, rows)
}

fn deliver(
    options: &Options,
    predictor: impl FnOnce() -> Result<Predictor<TableModel>, Failure>,
    settings: &Settings,
    rows: &LabelRows,
) -> Result<(), Failure> {
    options.deliver(predictor, settings, |predictor| Ok(rows.identify(predictor.on(rows.graph())?.all_nodes()?)?))
}

fn report(task: &NodeTask, model: &TableModel, rows: &LabelRows) -> Result<Report, Failure> {
    baseline::with_last_labels(Report::of(&OF_LABELS, |split| task.evaluate(model, split))?, rows, task.dataset())
}
