//! A report's timeline as a chart.

use std::cmp::Reverse;

use plotters::{coord::Shift, prelude::*};

use super::{Report, mib, report::printable};

/// The Okabe-Ito palette, whose colours colour-blind readers can distinguish.
const COLOURS: [RGBColor; 7] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(240, 228, 66),
];
const OTHERS: RGBColor = RGBColor(200, 200, 200);
const RESERVED: RGBColor = RGBColor(120, 120, 120);
const FONT: &str = "sans-serif";
const CHART_HEIGHT: u32 = 300;
const LINE_HEIGHT: u32 = 18;

impl Report {
    /// Draws the timeline as an SVG image. This needs the Cargo feature `plot`, which is on by default.
    ///
    /// The peak memory of each interval is drawn in the colour of its phase, and lines show the live and the reserved
    /// bytes.
    pub fn to_svg(&self) -> String {
        let peak = |phase: usize| {
            self.timeline
                .iter()
                .filter(|moment| moment.phase == phase)
                .map(|moment| moment.peak_bytes)
                .max()
        };
        let mut coloured: Vec<usize> = (1..self.phases.len()).filter(|&phase| peak(phase).is_some()).collect();
        coloured.sort_by_cached_key(|&phase| {
            Reverse((self.phases[phase].largest_bytes, self.phases[phase].depth, peak(phase)))
        });
        coloured.truncate(COLOURS.len());
        let (mut svg, lines) = (String::new(), coloured.len() as u32 + 4);
        let area = SVGBackend::with_string(&mut svg, (640, CHART_HEIGHT + lines * LINE_HEIGHT + 8)).into_drawing_area();
        self.draw(area, &coloured).expect("writing to a string cannot fail");
        svg
    }

    fn draw(
        &self,
        area: DrawingArea<SVGBackend, Shift>,
        coloured: &[usize],
    ) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        area.fill(&WHITE)?;
        let (plot, legend) = area.split_vertically(CHART_HEIGHT);
        let end = self.timeline.last().map_or(0.0, |moment| moment.seconds).max(1e-3);
        let top = mib(self.total().reserved_bytes.max(self.total().peak_bytes)).max(1.0);
        let mut chart = ChartBuilder::on(&plot)
            .margin(12)
            .x_label_area_size(36)
            .y_label_area_size(60)
            .build_cartesian_2d(0.0..end, 0.0..top * 1.05)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .x_labels(8)
            .y_labels(6)
            .y_label_formatter(&|mib| format!("{mib:.*}", usize::from(top < 10.0)))
            .x_desc("seconds")
            .y_desc("MiB")
            .label_style((FONT, 14))
            .draw()?;

        let starts = std::iter::once(0.0).chain(self.timeline.iter().map(|moment| moment.seconds));
        let stretches = starts.zip(&self.timeline);
        let colour = |phase| coloured.iter().position(|&known| known == phase).map_or(OTHERS, |rank| COLOURS[rank]);
        chart.draw_series(stretches.clone().map(|(start, moment)| {
            Rectangle::new([(start, 0.0), (moment.seconds, mib(moment.peak_bytes))], colour(moment.phase).filled())
        }))?;
        let reserved =
            stretches.flat_map(|(start, moment)| [start, moment.seconds].map(|at| (at, mib(moment.reserved_bytes))));
        chart.draw_series(LineSeries::new(reserved, RESERVED))?;
        chart.draw_series(LineSeries::new(
            self.timeline.iter().map(|moment| (moment.seconds, mib(moment.live_bytes))),
            BLACK,
        ))?;

        let phases = coloured.iter().map(|&position| {
            let phase = &self.phases[position];
            let largest = phase
                .largest_bytes
                .map_or(String::new(), |bytes| format!(", largest allocation {:.1} MiB", mib(bytes)));
            (colour(position), 5, format!("{}: peak {:.1} MiB{largest}", printable(&phase.path), mib(phase.peak_bytes)))
        });
        let others = [
            (OTHERS, 5, "other phases".into()),
            (BLACK, 1, "live at the end of each phase".into()),
            (RESERVED, 1, "reserved".into()),
            (WHITE, 1, format!("From {}.", self.source)),
        ];
        for (row, (colour, thickness, text)) in (0..).zip(phases.chain(others)) {
            let top = row * LINE_HEIGHT as i32;
            legend.draw(&Rectangle::new([(20, top + 6 - thickness), (34, top + 6 + thickness)], colour.filled()))?;
            legend.draw(&Text::new(text, (42, top), (FONT, 14)))?;
        }
        area.present()
    }
}
