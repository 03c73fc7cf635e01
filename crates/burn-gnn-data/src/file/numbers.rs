//! Numbers, as they are written in tables.

/// The character that separates a number's integer part from its fraction. The other mark may separate thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DecimalMark {
    /// A decimal point, as in `1,234.5`.
    Point,
    /// A decimal comma, as in `1.234,5`.
    Comma,
}

impl DecimalMark {
    /// Parses a finite number that uses this decimal mark.
    pub(crate) fn parse(self, text: &str) -> Option<f64> {
        let (mark, group) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let plain = |text: &str| text.parse().ok().filter(|value: &f64| value.is_finite());
        if let Some(value) = plain(text).filter(|_| !text.contains(group)) {
            return Some(value);
        }
        let (sign, digits) = text
            .strip_prefix(['-', '\u{2212}'])
            .map_or((1.0, text.strip_prefix('+').unwrap_or(text)), |digits| (-1.0, digits));
        if !digits.starts_with(|first: char| first.is_ascii_digit() || first == mark) || digits.ends_with(mark) {
            return None;
        }
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
        let groups: Vec<&str> = whole.split([group, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']).collect();
        if let [first, rest @ ..] = &groups[..]
            && !rest.is_empty()
            && (first.len() > 3 || first.starts_with('0') || rest.iter().any(|group| group.len() != 3))
        {
            return None;
        }
        let point = if fraction.is_empty() { "" } else { "." };
        Some(sign * plain(&format!("{}{point}{fraction}", groups.concat()))?)
    }
}

/// Parses a number with either decimal mark. If both fit, the mark is the point.
pub fn parse_number(text: &str) -> Option<f64> {
    DecimalMark::Point.parse(text).or_else(|| DecimalMark::Comma.parse(text))
}

/// Whether the text is a number with either decimal mark.
pub fn is_number(text: &str) -> bool {
    parse_number(text).is_some()
}

/// Whether the text means a missing value in a column of any type.
pub fn is_missing(text: &str) -> bool {
    matches!(text, "" | "?" | "NA" | "N/A" | "n/a" | "#N/A" | "<NA>" | "NaN" | "nan" | "NULL" | "null" | "\\N")
}

/// Whether the text means a missing value in a numeric column. This includes words that could be categories in other
/// columns.
pub fn is_missing_number(text: &str) -> bool {
    is_missing(text) || ["-", "none", "na", "nan", "nat"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// A number in a spreadsheet's format for money or percentages: `$1.50`, `-€3`, `5%`, or `(4)` for -4.
#[derive(Clone, Copy)]
pub struct Amount<'a> {
    pub digits: &'a str,
    pub unit: Option<char>,
    is_negated: bool,
}

impl<'a> Amount<'a> {
    const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

    pub fn of(cell: &'a str) -> Self {
        let bracketed = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let signed = || cell.strip_prefix('-').filter(|rest| rest.starts_with(Self::CURRENCIES));
        let negated = bracketed.or_else(signed);
        let text = negated.unwrap_or(cell);
        let before = text.chars().next().filter(|first| Self::CURRENCIES.contains(first));
        let after = || (text.chars().next_back()).filter(|last| *last == '%' || Self::CURRENCIES.contains(last));
        let unit = before.or_else(after);
        Self { digits: unit.map_or(text, |unit| text.trim_matches(unit).trim()), unit, is_negated: negated.is_some() }
    }

    pub fn value(self, mark: DecimalMark) -> Option<f64> {
        let value = mark.parse(self.digits)? / if self.unit == Some('%') { 100.0 } else { 1.0 };
        Some(if self.is_negated { 0.0 - value } else { value })
    }
}
