//! Trains a GNN encoder and a link decoder, to rank missing or future links or to recommend items.

mod baselines;
mod data;
mod encoders;
mod settings;
mod training;

use burn::{module::ModuleDisplay, prelude::*};
use burn_gnn::{data::Scores, prelude::*};
use data::{Data, Pair};
use encoders::{Embedder, NARROW, Recommender, TemporalEmbedder, TypedEmbedder, WIDTH};
pub use settings::Settings;
use training::Training;

use crate::{Failure, Report, layer::Layer, options::Options};

/// What `--predictions` holds.
enum Wanted {
    Pairs(Vec<Pair>),
    Top(usize),
}

/// The settings, the model file and the data that a run starts from.
struct Start {
    settings: Settings,
    file: Option<ModelFile>,
    /// The data set, encoded with the model's preprocessing. A saved model can predict without one.
    dataset: Option<LinkDataset>,
    /// The message passing graph for `--predictions`.
    graph: GraphData,
    wanted: Wanted,
}

impl Settings {
    /// Chooses the settings of a new model.
    fn new(options: &Options, data: &Data) -> Self {
        let (run, graph, random_split) = (&options.run, data.contents.graph(), options.links.random_split);
        let (has_node_types, has_relations) = (graph.is_heterogeneous(), data::has_relations(graph));
        // A file of weights alone does not name its model, and only these layers wrote such files.
        let is_new = run.load.is_none();
        let is_featureless = graph.node_sets().iter().all(|set| set.fields().input_width() == 0);
        let layer = if is_new && data.is_stream() && !random_split && run.fanout.len() < 2 {
            Layer::Temporal
        } else if is_new && has_node_types && !has_relations && is_featureless && run.fanout.is_empty() {
            Layer::Lightgcn
        } else if has_node_types {
            Layer::Sage
        } else if has_relations {
            Layer::Rgcn
        } else {
            Layer::Gcn
        };
        Self {
            layer,
            has_node_types,
            relations: has_relations.then(|| graph.num_relations()),
            fanout: Vec::new(),
            random_split,
        }
    }

    fn with_flags(self, options: &Options) -> Self {
        let Options { run, links, .. } = options;
        Self {
            layer: run.model.unwrap_or(self.layer),
            fanout: if run.fanout.is_empty() { self.fanout } else { run.fanout.clone() },
            random_split: self.random_split || links.random_split,
            ..self
        }
    }

    fn check(&self, data: &Data) -> Result<(), Failure> {
        let cause = match self.layer {
            Layer::Temporal if !data.is_stream() || self.random_split => {
                "--model temporal needs edges with times and without relations, and splits them by time itself"
            }
            Layer::Temporal if self.fanout.len() > 1 => "--model temporal has one hop, so give one number as --fanout",
            Layer::Lightgcn if self.relations.is_some() => "--model lightgcn needs edges without relations",
            Layer::Lightgcn if !self.fanout.is_empty() => {
                "--model lightgcn runs on the whole graph, so leave --fanout out"
            }
            Layer::Rgcn | Layer::Gcn | Layer::Gat if self.has_node_types => {
                "a graph with several node types needs --model sage, lightgcn or temporal"
            }
            Layer::Rgcn if self.relations.is_none() => "--model rgcn needs edges with relations",
            Layer::Rgcn | Layer::Gcn | Layer::Sage | Layer::Gat | Layer::Lightgcn | Layer::Temporal => return Ok(()),
            other => return Err(other.not_among("gcn, sage, gat, rgcn, lightgcn and temporal")),
        };
        Err(cause.into())
    }
}

/// The graph to predict on, and what to predict.
fn wanted(
    options: &Options,
    data: &Data,
    dataset: &Result<LinkDataset, Failure>,
) -> Result<(GraphData, Wanted), Failure> {
    let (whole, predicts) = (data.contents.graph().clone(), options.run.predictions.is_some());
    match (&options.links.pairs, options.links.top, dataset) {
        (Some(_), ..) | (_, Some(_), _) if !predicts => Err("--pairs and --top need --predictions FILE".into()),
        (Some(path), ..) => Ok((whole, Wanted::Pairs(data::read_pairs(path)?))),
        (_, Some(_), _) if whole.num_relations() > 1 => {
            Err("the edges have several relations, so give the links to score with --pairs".into())
        }
        (_, Some(count), _) => Ok((whole, Wanted::Top(count as usize))),
        (.., Err(cause)) => Err(cause.to_string().into()),
        (.., Ok(dataset)) if predicts && dataset.links(Split::Test).is_empty() => {
            Err("--predictions scores the test links, and there are none; give the pairs to score with --pairs".into())
        }
        (.., Ok(dataset)) => {
            let (graph, links) = (dataset.graph(Split::Test), dataset.links(Split::Test));
            Ok((graph.clone(), Wanted::Pairs(data::by_id(graph, links.triples().iter().copied()))))
        }
    }
}

fn start(options: &Options) -> Result<Start, Failure> {
    let (file, data) = (options.run.model_file()?, Data::read(options)?);
    let saved = file.as_ref().and_then(|file| Some((file, file.preprocessing().ok()?)));
    let settings = saved
        .map_or_else(|| Ok(Settings::new(options, &data)), |(file, _)| file.settings())?
        .with_flags(options);
    settings.check(&data)?;
    let dataset = data.split(&settings);
    let (graph, wanted) = wanted(options, &data, &dataset)?;
    let dataset = dataset.and_then(|dataset| Ok(data.with_history(&settings, dataset)?));
    let dataset = match saved {
        Some((_, preprocessing)) => options
            .run
            .for_loaded_model(dataset.and_then(|dataset| Ok(dataset.with_preprocessing(preprocessing)?)))?,
        None => {
            let dataset = dataset?;
            let (nodes, relations, links) =
                (graph.num_nodes(), graph.num_relations(), dataset.links(Split::Train).len());
            let model = format!("{:?}", settings.layer).to_lowercase();
            eprintln!(
                "predicting links with --model {model}: {nodes} nodes, {relations} relations, {links} links to train on"
            );
            Some(dataset.map_graphs(|graph| data::for_encoder(&settings, graph))?)
        }
    };
    Ok(Start { settings, file, dataset, graph, wanted })
}

fn train<E: GraphModel + ModuleDisplay + 'static, D: Decoder + ModuleDisplay + 'static>(
    options: &Options,
    start: Start,
    encoder: fn(Layer, &GraphData, &Device) -> E,
    decoder: D,
    device: &Device,
) -> Result<Report, Failure> {
    let Start { settings, file, dataset, graph, wanted } = start;
    let outline = match (&dataset, &file) {
        (Some(dataset), _) => dataset.graph(Split::Train).clone(),
        (None, file) => file.as_ref().ok_or("there is no model")?.preprocessing()?.outline()?,
    };
    let (mut model, mut loaded) = (LinkModel::new(encoder(settings.layer, &outline, device), decoder), None);
    if let Some(file) = &file {
        model = match file.preprocessing() {
            Ok(_) => loaded.insert(file.load(model, device)?).model().clone(),
            Err(_) => file.load_weights(model)?,
        };
    }
    let training = dataset.map(|dataset| Training::new(&options.run, &settings, dataset, device));
    if let Some(training) = training.as_ref().filter(|_| options.run.trains()) {
        (model, loaded) = (training.fit(model)?, None);
    }
    let predictor = || match (loaded, &training) {
        (Some(loaded), _) => Ok(loaded),
        (None, training) => Ok(training.as_ref().ok_or("there is no model")?.task.predictor(&model)?),
    };
    let predict = |predictor: &Predictor<LinkModel<E, D>>| -> Result<Scores, Failure> {
        let (scorer, relation) = (predictor.on(&graph)?, &predictor.preprocessing().outline()?.relations()[0]);
        Ok(match wanted {
            Wanted::Pairs(pairs) => scorer.pairs(pairs)?,
            Wanted::Top(count) => scorer.recommend(relation.name(), scorer.ids(relation.source())?, count)?,
        })
    };
    options.deliver(predictor, &settings, predict)?;
    training.map_or(Ok(Report::default()), |training| training.report(&model))
}

pub fn run(options: &Options) -> Result<Report, Failure> {
    let device = &options.run.start(options.links.pairs.iter().chain(&options.links.test))?;
    let start = start(options)?;
    let by_relation = start
        .settings
        .relations
        .map(|relations| DistMultConfig::new(WIDTH, relations).init(device));
    match (start.settings.layer, start.settings.has_node_types, by_relation) {
        (Layer::Lightgcn, ..) => train(options, start, Recommender::new, DotProduct::new(), device),
        (Layer::Temporal, ..) => {
            train(options, start, TemporalEmbedder::new, MlpDecoderConfig::new(NARROW, NARROW).init(device), device)
        }
        (_, false, Some(decoder)) => train(options, start, Embedder::new, decoder, device),
        (_, false, None) => train(options, start, Embedder::new, DotProduct::new(), device),
        (_, true, Some(decoder)) => train(options, start, TypedEmbedder::new, decoder, device),
        (_, true, None) => train(options, start, TypedEmbedder::new, DotProduct::new(), device),
    }
}
