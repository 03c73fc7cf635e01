//! Python pickles, read as inert data: a call is recorded, never made.
//!
//! The pickle crates drop a call's arguments once its state is set, which loses a NumPy array's
//! element type, and they copy shared values, which a small file can make exponential. Here values
//! sit in one list and refer to each other by position, so time and memory are linear in the file.

mod machine;
mod numpy;

pub(crate) use numpy::{DenseMatrix, SparseMatrix};

/// What is wrong with a pickle. The caller adds the file's name.
pub(crate) type Parsed<T> = Result<T, String>;

type Pairs = Vec<(i64, i64)>;

#[derive(Debug)]
enum Value<'a> {
    /// `None`, or a number that no reader needs.
    Other,
    Int(i64),
    /// Text or bytes, which Python 2 did not tell apart.
    Bytes(&'a [u8]),
    /// A list or a tuple.
    Sequence(Vec<usize>),
    /// The name of a class or function, without its module, which varies between versions.
    Global(&'a [u8]),
    /// A dictionary, an instance, or a dictionary's subclass, which is both.
    Object {
        call: Option<[usize; 2]>,
        state: Option<usize>,
        items: Vec<[usize; 2]>,
    },
}

pub(crate) struct Pickle<'a> {
    values: Vec<Value<'a>>,
    root: usize,
    file_len: usize,
}

/// A value of a [`Pickle`].
#[derive(Clone, Copy)]
pub(crate) struct Node<'p, 'a> {
    pickle: &'p Pickle<'a>,
    id: usize,
}

impl<'a> Pickle<'a> {
    pub fn parse(bytes: &'a [u8]) -> Parsed<Self> {
        machine::run(bytes)
    }

    pub fn root(&self) -> Node<'_, 'a> {
        Node { pickle: self, id: self.root }
    }

    /// A dictionary from ids to lists of ids, as (key, entry) pairs, and its greatest key.
    pub fn adjacency_lists(&self) -> Parsed<(Pairs, Option<i64>)> {
        let (mut pairs, mut greatest) = (Vec::new(), None);
        for [key, list] in self.root().items()? {
            let key = key.int()?;
            greatest = greatest.max(Some(key));
            for entry in list.sequence()? {
                pairs.push((key, entry.int()?));
            }
            // This can only happen if several keys share one list.
            if pairs.len() > self.file_len {
                return Err("the lists have more entries than the file has bytes".into());
            }
        }
        Ok((pairs, greatest))
    }
}

impl<'p, 'a> Node<'p, 'a> {
    fn at(self, id: usize) -> Self {
        Self { id, ..self }
    }

    fn value(self) -> &'p Value<'a> {
        &self.pickle.values[self.id]
    }

    fn unexpected<T>(self, expected: &str) -> Parsed<T> {
        let found = match (self.value(), self.call()) {
            (_, Some((name, _))) => format!("an object made by `{}`", name.escape_ascii()),
            (Value::Int(_), _) => "an integer".into(),
            (Value::Bytes(_), _) => "a string".into(),
            (Value::Sequence(_), _) => "a list".into(),
            (Value::Object { .. }, _) => "a dictionary".into(),
            _ => "something else".into(),
        };
        Err(format!("expected {expected}, found {found}"))
    }

    fn int(self) -> Parsed<i64> {
        match self.value() {
            Value::Int(value) => Ok(*value),
            _ if matches!(self.call(), Some((b"scalar", _))) => numpy::scalar(self),
            _ => self.unexpected("an integer"),
        }
    }

    fn bytes(self) -> Parsed<&'a [u8]> {
        match self.value() {
            Value::Bytes(bytes) => Ok(bytes),
            _ => self.unexpected("a string"),
        }
    }

    fn sequence(self) -> Parsed<impl ExactSizeIterator<Item = Self>> {
        match self.value() {
            Value::Sequence(ids) => Ok(ids.iter().map(move |&id| self.at(id))),
            _ => self.unexpected("a list"),
        }
    }

    /// The first `N` entries of a tuple.
    fn fields<const N: usize>(self) -> Parsed<[Self; N]> {
        match self.value() {
            Value::Sequence(ids) if ids.len() >= N => Ok(std::array::from_fn(|k| self.at(ids[k]))),
            _ => self.unexpected(&format!("a tuple of {N}")),
        }
    }

    fn items(self) -> Parsed<impl Iterator<Item = [Self; 2]>> {
        match (self.value(), self.call()) {
            (Value::Object { items, .. }, None | Some((b"defaultdict" | b"OrderedDict", _))) => {
                Ok(items.iter().map(move |item| item.map(|id| self.at(id))))
            }
            _ => self.unexpected("a dictionary"),
        }
    }

    /// The name of what would be called to make this object, and the arguments.
    fn call(self) -> Option<(&'a [u8], Self)> {
        let Value::Object { call: Some([callee, arguments]), .. } = self.value() else {
            return None;
        };
        let Value::Global(name) = self.at(*callee).value() else {
            return None;
        };
        Some((name, self.at(*arguments)))
    }

    fn state(self) -> Parsed<Self> {
        match self.value() {
            Value::Object { state: Some(state), .. } => Ok(self.at(*state)),
            _ => Err("an object has no contents".into()),
        }
    }
}
