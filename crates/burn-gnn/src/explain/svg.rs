//! Nodes and weighted arrows as an SVG image.

use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::layout::layout;
use crate::memory::printable;

// Colours from the Okabe-Ito palette, which colour-blind readers can distinguish.
const MARKED: RGBColor = RGBColor(213, 94, 0);
const NODE: RGBColor = RGBColor(86, 180, 233);
const ARROW: RGBColor = RGBColor(0, 114, 178);
const FONT: &str = "sans-serif";
const SIDE: u32 = 720;
/// Room for half of a label.
const MARGIN: f64 = 90.0;
const RADIUS: f64 = 9.0;
const LABEL_LETTERS: usize = 24;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub(super) struct Picture {
    /// One for each node.
    pub labels: Vec<String>,
    pub marked: Option<usize>,
    /// The strongest first.
    pub arrows: Vec<Arrow>,
    pub caption: String,
}

pub(super) struct Arrow {
    pub ends: [usize; 2],
    pub mask: f64,
}

impl Picture {
    pub fn to_svg(&self) -> String {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (SIDE, SIDE)).into_drawing_area();
        self.draw(area).expect("writing to a string cannot fail");
        svg
    }

    fn draw(&self, area: Area<'_>) -> Drawn {
        area.fill(&WHITE)?;
        let ends: Vec<_> = self.arrows.iter().map(|arrow| arrow.ends).collect();
        let points: Vec<[f64; 2]> = layout(self.labels.len(), &ends)
            .into_iter()
            .map(|point| point.map(|share| MARGIN + share * (f64::from(SIDE) - 2.0 * MARGIN)))
            .collect();
        for arrow in self.arrows.iter().rev() {
            arrow.draw(&area, &points)?;
        }
        let centred = TextStyle::from((FONT, 15).into_font()).pos(Pos::new(HPos::Center, VPos::Top));
        for (node, (&[x, y], label)) in points.iter().zip(&self.labels).enumerate() {
            let (radius, colour) = match self.marked == Some(node) {
                true => (RADIUS + 3.0, MARKED),
                false => (RADIUS, NODE),
            };
            area.draw(&Circle::new(pixel(x, y), radius as i32, colour.filled()))?;
            let below = pixel(x, y + radius + 4.0);
            area.draw(&Text::new(shortened(label), below, centred.clone()))?;
        }
        area.draw(&Text::new(self.caption.clone(), (16, 16), (FONT, 16)))?;
        area.present()
    }
}

impl Arrow {
    fn draw(&self, area: &Area<'_>, points: &[[f64; 2]]) -> Drawn {
        let colour = ARROW.mix(0.1 + 0.9 * self.mask);
        let width = (1.0 + 3.0 * self.mask).round();
        let stroke = colour.stroke_width(width as u32);
        let [[x, y], [end_x, end_y]] = self.ends.map(|node| points[node]);
        if self.ends[0] == self.ends[1] {
            let above = pixel(x, y - 1.6 * RADIUS);
            return area.draw(&Circle::new(above, RADIUS as i32, stroke));
        }
        let length = (end_x - x).hypot(end_y - y).max(1.0);
        let (dx, dy) = ((end_x - x) / length, (end_y - y) / length);
        // Each arrow is offset to its right, so that an edge and its reverse do not overlap.
        let at = |along: f64, across: f64| {
            let across = across + 4.0;
            pixel(x + along * dx - across * dy, y + along * dy + across * dx)
        };
        let tip = (length - RADIUS - 3.0).max(0.0);
        let (neck, wing) = ((tip - 7.0 - width).max(0.0), 2.0 + width);
        area.draw(&PathElement::new(vec![at(0.0, 0.0), at(neck, 0.0)], stroke))?;
        let head = vec![at(tip, 0.0), at(neck, wing), at(neck, -wing)];
        area.draw(&Polygon::new(head, colour.filled()))
    }
}

fn pixel(x: f64, y: f64) -> (i32, i32) {
    (x.round() as i32, y.round() as i32)
}

/// plotters escapes markup, but not the characters that XML forbids.
fn shortened(label: &str) -> String {
    match label.char_indices().nth(LABEL_LETTERS) {
        Some((end, _)) => format!("{}…", printable(&label[..end])),
        None => printable(label),
    }
}
