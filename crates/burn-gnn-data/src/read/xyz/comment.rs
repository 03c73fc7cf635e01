//! The second line of a frame, which in extended XYZ is a list of `key=value` pairs.

/// Splits the line into keys and values. A word without `=` gets an empty value, so any free text can be read.
pub(super) fn pairs(line: &str) -> Result<Vec<(String, String)>, String> {
    let (mut pairs, mut rest) = (Vec::new(), line.trim());
    while !rest.is_empty() {
        let (key, after) = quoted(rest).unwrap_or_else(|| word(rest, |letter| letter.is_whitespace() || letter == '='));
        let (value, after) = match after.trim_start().strip_prefix('=') {
            Some(value) => self::value(value.trim_start())
                .ok_or_else(|| format!("the value of `{key}` opens a quote or a bracket, and does not close it"))?,
            None => (String::new(), after),
        };
        if !key.is_empty() {
            pairs.push((key, value));
        }
        rest = after.trim_start();
    }
    Ok(pairs)
}

/// The items of a value that is a list or a matrix, in any of the format's notations.
pub(super) fn items(value: &str) -> impl Iterator<Item = &str> {
    let is_bracketed = value.starts_with(['[', '{']);
    let is_separator = move |letter: char| letter.is_whitespace() || is_bracketed && "[]{},".contains(letter);
    value
        .split(is_separator)
        .map(|item| item.trim_end_matches(','))
        .filter(|item| !item.is_empty())
}

/// Each of these functions returns what it has read, and the rest of the text.
fn value(text: &str) -> Option<(String, &str)> {
    match text.chars().next() {
        Some('"' | '\'') => quoted(text),
        Some('[' | '{') => bracketed(text),
        _ => Some(word(text, char::is_whitespace)),
    }
}

fn word(text: &str, is_end: impl Fn(char) -> bool) -> (String, &str) {
    let (word, rest) = text.split_at(text.find(is_end).unwrap_or(text.len()));
    (word.into(), rest)
}

fn quoted(text: &str) -> Option<(String, &str)> {
    let mut letters = text.chars();
    let quote = letters.next().filter(|first| matches!(first, '"' | '\''))?;
    let mut inside = String::new();
    loop {
        match letters.next()? {
            letter if letter == quote => return Some((inside, letters.as_str())),
            '\\' => inside.push(letters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?),
            letter => inside.push(letter),
        }
    }
}

fn bracketed(text: &str) -> Option<(String, &str)> {
    let mut depth = 0;
    let end = text.find(|letter| {
        depth += i64::from(matches!(letter, '[' | '{')) - i64::from(matches!(letter, ']' | '}'));
        depth == 0
    })?;
    Some((text[..=end].into(), &text[end + 1..]))
}
