//! The learning curve of a run, as an SVG image.

use std::path::Path;

use burn_gnn::{
    data::{Metric, write_file},
    train::Run,
};
use plotters::{coord::Shift, prelude::*};

use crate::Failure;

const PANEL: (u32, u32) = (420, 300);
const LINE: RGBColor = RGBColor(0, 114, 178);
const BEST: RGBColor = RGBColor(213, 94, 0);
const FONT: (&str, u32) = ("sans-serif", 14);

/// The training loss and one validation metric by epoch, each with its title.
pub struct Curve {
    panels: Vec<(String, Vec<(f64, f64)>)>,
    best_epoch: Option<usize>,
}

impl Curve {
    /// Takes the last of `metrics` that validation computed.
    pub fn of<M>(run: &Run<M>, metrics: &[Metric]) -> Self {
        let losses = run.history.iter().map(|epoch| (epoch.number as f64, epoch.loss)).collect();
        let of_metric = |&metric: &Metric| {
            let points = Vec::from_iter(
                run.history.iter().filter_map(|epoch| Some((epoch.number as f64, epoch.valid(metric)?))),
            );
            (!points.is_empty()).then(|| (format!("validation {metric}").replace('_', " "), points))
        };
        let panels = [("training loss".into(), losses)]
            .into_iter()
            .chain(metrics.iter().rev().find_map(of_metric));
        Self { panels: panels.collect(), best_epoch: run.best_epoch }
    }

    pub fn write(&self, path: &Path) -> Result<(), Failure> {
        let (mut svg, count) = (String::new(), self.panels.len());
        let image = SVGBackend::with_string(&mut svg, (PANEL.0 * count as u32, PANEL.1)).into_drawing_area();
        image.fill(&WHITE)?;
        for (area, (title, points)) in image.split_evenly((1, count)).iter().zip(&self.panels) {
            self.draw(area, title, points)?;
        }
        image.present()?;
        drop(image);
        Ok(write_file(path, |file| file.write_all(svg.as_bytes()))?)
    }

    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>, title: &str, points: &[(f64, f64)]) -> Result<(), Failure> {
        let extreme = |pick: fn(f64, f64) -> f64| points.iter().map(|point| point.1).reduce(pick).unwrap_or(0.0);
        let (low, high, last) = (extreme(f64::min), extreme(f64::max), points.last().map_or(1.0, |point| point.0));
        let margin = (0.05 * (high - low)).max(1e-3 * high.abs()).max(1e-6);
        // The axis of epochs has floats, because plotters never returns from an axis of integers without light lines.
        let mut chart = ChartBuilder::on(area)
            .caption(title, FONT)
            .margin(14)
            .x_label_area_size(38)
            .y_label_area_size(56)
            .build_cartesian_2d(0.0..last + 0.5, low - margin..high + margin)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .x_labels(7.min(last as usize + 1))
            .x_label_formatter(&|epoch| format!("{epoch:.0}"))
            .y_labels(6)
            .x_desc("epoch")
            .label_style(FONT)
            .draw()?;
        chart.draw_series(LineSeries::new(points.iter().copied(), LINE.stroke_width(2)))?;
        let best = points.iter().filter(|point| Some(point.0 as usize) == self.best_epoch);
        chart.draw_series(best.map(|&point| Circle::new(point, 4, BEST.filled())))?;
        Ok(())
    }
}
