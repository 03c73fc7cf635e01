//! The tree of phases, with the memory and time that each has used.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use burn::tensor::Device;

use super::{
    Moment, PhaseReport, Report, Source,
    allocator::{counting, counting::Tag},
    gauge::{Gauge, Reading},
    passes::{Pass, Passes},
    timeline::Timeline,
    trend::{Figures, PhaseFigures},
};

/// Beyond this many phases, a new phase counts towards its parent, so that a tracker's own memory stays bounded.
const MOST_PHASES: usize = 1000;
const MOST_LAYERS: usize = 250;

/// A kind of layer, and the id of its first parameter.
pub(super) type Layer = (&'static str, u64);

pub(super) struct Ledger {
    gauge: Gauge,
    /// One entry per phase. The first is the whole run, and a parent comes before its children.
    entries: Vec<Entry>,
    /// The stack of open phases, with the innermost last. The first is the whole run, which never closes.
    open: Vec<Open>,
    opened: u64,
    layers: Vec<(Layer, String)>,
    timeline: Timeline,
    latest: Reading,
    /// When the present step began, and its peak so far.
    step: (Instant, u64),
    pub steps: u64,
}

#[derive(Default)]
struct Entry {
    name: String,
    parent: usize,
    depth: usize,
    tag: Option<Tag>,
    passes: Arc<Passes>,
    calls: u64,
    time: Duration,
    /// The live bytes when the phase last ended, and the maxima over all its calls.
    bytes: Reading,
    /// The live bytes at the end of a call minus those at its start, summed over all calls.
    net: i64,
    time_in_step: Duration,
    rise_in_step: u64,
}

struct Open {
    entry: usize,
    number: u64,
    since: Instant,
    live: u64,
    peak: u64,
    layer: Option<Layer>,
    pass: Option<Arc<Pass>>,
    /// The thread's allocation tag before this phase opened, which is restored when it closes.
    outer_tag: Option<Tag>,
}

impl Ledger {
    pub fn new(device: &Device) -> Self {
        let (timeline, mut gauge) = (Timeline::new(), Gauge::new(device));
        let (latest, since) = (gauge.read(), Instant::now());
        Self {
            gauge,
            entries: vec![Entry { name: "total".into(), ..Entry::default() }],
            open: vec![Open {
                entry: 0,
                number: 0,
                since,
                live: latest.live,
                peak: 0,
                layer: None,
                pass: None,
                outer_tag: None,
            }],
            opened: 0,
            layers: Vec::new(),
            timeline,
            latest,
            step: (since, 0),
            steps: 0,
        }
    }

    pub fn source(&self) -> Source {
        self.gauge.source()
    }

    /// Charges the bytes since the last sample to every open phase.
    pub fn sample(&mut self) {
        let now = self.gauge.read();
        for open in &mut self.open {
            let bytes = &mut self.entries[open.entry].bytes;
            *bytes = Reading {
                live: now.live,
                peak: bytes.peak.max(now.peak),
                reserved: bytes.reserved.max(now.reserved),
                largest: bytes.largest.max(now.largest),
            };
            open.peak = open.peak.max(now.peak);
        }
        self.timeline.add(Moment {
            seconds: self.open[0].since.elapsed().as_secs_f64(),
            live_bytes: now.live,
            peak_bytes: now.peak,
            reserved_bytes: now.reserved,
            phase: self.innermost(),
        });
        (self.latest, self.step.1) = (now, self.step.1.max(now.peak));
    }

    fn settle(&mut self) {
        self.gauge.settle();
        self.sample();
    }

    fn innermost(&self) -> usize {
        self.open.last().map_or(0, |open| open.entry)
    }

    /// Opens a phase, and returns the number to pass to `close`.
    pub fn open(&mut self, name: &str, layer: Option<Layer>) -> Option<u64> {
        self.settle();
        let parent = self.innermost();
        let known = (1..self.entries.len())
            .find(|&entry| self.entries[entry].parent == parent && self.entries[entry].name == name);
        let entry = match known {
            Some(entry) => entry,
            None if self.entries.len() == MOST_PHASES => return None,
            None => {
                self.entries.push(Entry {
                    name: name.into(),
                    parent,
                    depth: self.open.len(),
                    tag: self.gauge.claim_tag(),
                    ..Entry::default()
                });
                self.entries.len() - 1
            }
        };
        self.opened += 1;
        self.open.push(Open {
            entry,
            number: self.opened,
            since: Instant::now(),
            live: self.latest.live,
            peak: 0,
            layer,
            pass: None,
            outer_tag: self.entries[entry].tag.map(counting::set_owner),
        });
        Some(self.opened)
    }

    /// Layers of one kind are numbered as they are first seen: `Gcn`, `Gcn 2` and so on.
    pub fn open_layer(&mut self, layer: Layer) -> Option<u64> {
        // Recomputation runs a nested backward pass inside the layer's own, which must not open the phase again.
        if self.open.last()?.layer == Some(layer) {
            return None;
        }
        let name = match self.layers.iter().find(|(known, _)| *known == layer) {
            Some((_, name)) => name.clone(),
            None if self.layers.len() == MOST_LAYERS => layer.0.into(),
            None => {
                let name = match self.layers.iter().filter(|(known, _)| known.0 == layer.0).count() {
                    0 => layer.0.into(),
                    earlier => format!("{} {}", layer.0, earlier + 1),
                };
                self.layers.push((layer, name.clone()));
                name
            }
        };
        self.open(&name, Some(layer))
    }

    /// Closes a phase, and any phases inside it that are still open.
    pub fn close(&mut self, number: u64) {
        let Some(position) = self.open.iter().position(|open| open.number == number) else {
            return;
        };
        self.settle();
        for open in self.open.drain(position..).rev() {
            let (entry, time) = (&mut self.entries[open.entry], open.since.elapsed());
            entry.calls += 1;
            entry.time += time;
            entry.time_in_step += time;
            entry.net += self.latest.live as i64 - open.live as i64;
            entry.rise_in_step = entry.rise_in_step.max(open.peak.saturating_sub(open.live));
            open.outer_tag.map(counting::set_owner);
        }
    }

    /// Returns the innermost open layer, and the forward pass that an operation which requires a gradient belongs to.
    /// That is the pass of the innermost phase that is not a layer, or else of the outermost layer, or else of the
    /// step.
    pub fn origin(&mut self) -> (Option<Layer>, Arc<Pass>) {
        let named = self.open.iter().rposition(|open| open.layer.is_none()).unwrap_or(0);
        let (layer, position) =
            (self.open.iter().rev().find_map(|open| open.layer), named.max(1).min(self.open.len() - 1));
        let Open { entry, pass, .. } = &mut self.open[position];
        (layer, pass.get_or_insert_with(|| Pass::new(&self.entries[*entry].passes)).clone())
    }

    /// The phases whose forward passes require gradients but get no backward pass, each with the number of such passes.
    pub fn unanswered(&self, most_waiting: u64) -> impl Iterator<Item = (usize, u64)> {
        self.entries
            .iter()
            .enumerate()
            .filter_map(move |(position, entry)| Some((position, entry.passes.unanswered(most_waiting)?)))
    }

    /// Ends a step, and returns its measurements and the number of reserved bytes.
    pub fn end_step(&mut self) -> (Figures, u64) {
        self.settle();
        let (since, peak) = std::mem::replace(&mut self.step, (Instant::now(), 0));
        (self.steps, self.open[0].pass) = (self.steps + 1, None);
        let phase = |entry: &mut Entry| PhaseFigures {
            depth: entry.depth,
            held: entry.tag.map_or(0, counting::held) as i64,
            net: entry.net,
            rise: std::mem::take(&mut entry.rise_in_step) as i64,
            nanos: std::mem::take(&mut entry.time_in_step).as_nanos() as i64,
        };
        let figures = Figures {
            live: self.latest.live as i64,
            peak: peak as i64,
            nanos: since.elapsed().as_nanos() as i64,
            phases: self.entries.iter_mut().map(phase).collect(),
        };
        (figures, self.latest.reserved)
    }

    /// The path of a phase, such as `forward/Gcn`. `None` for the whole run.
    pub fn path(&self, entry: usize) -> Option<String> {
        let Entry { name, parent, .. } = self.entries.get(entry).filter(|_| entry > 0)?;
        Some(self.path(*parent).map_or_else(|| name.clone(), |outer| format!("{outer}/{name}")))
    }

    pub fn report(&mut self) -> Report {
        self.settle();
        let (mut order, mut pending) = (Vec::new(), vec![0]);
        while let Some(parent) = pending.pop() {
            order.push(parent);
            pending.extend((1..self.entries.len()).rev().filter(|&entry| self.entries[entry].parent == parent));
        }
        let mut held: Vec<_> =
            self.entries.iter().map(|entry| entry.tag.map(|tag| counting::held(tag) as u64)).collect();
        for (position, entry) in self.entries.iter().enumerate().skip(1).rev() {
            held[entry.parent] = held[entry.parent].zip(held[position]).map(|(outer, inner)| outer + inner);
        }
        let phase = |&position: &usize| {
            let (entry, open) = (&self.entries[position], self.open.iter().find(|open| open.entry == position));
            PhaseReport {
                name: entry.name.clone(),
                path: self.path(position).unwrap_or_default(),
                depth: entry.depth,
                calls: entry.calls + u64::from(open.is_some()),
                seconds: (entry.time + open.map_or(Duration::ZERO, |open| open.since.elapsed())).as_secs_f64(),
                live_bytes: entry.bytes.live,
                peak_bytes: entry.bytes.peak,
                reserved_bytes: entry.bytes.reserved,
                largest_bytes: entry.bytes.largest,
                held_bytes: held[position],
            }
        };
        let moment = |moment: &Moment| Moment {
            phase: order.iter().position(|&entry| entry == moment.phase).unwrap_or(0),
            ..*moment
        };
        Report {
            source: self.source(),
            steps: self.steps,
            phases: order.iter().map(phase).collect(),
            timeline: self.timeline.moments.iter().map(moment).collect(),
        }
    }
}
