//! The opcodes of pickle protocols 2 to 5 that plain data and NumPy arrays use.

use std::collections::HashMap;

use super::{Parsed, Pickle, Value};

const CUT_SHORT: &str = "the pickle is cut short";
const DAMAGED: &str = "the pickle is damaged";

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    values: Vec<Value<'a>>,
    stack: Vec<usize>,
    marks: Vec<usize>,
    memo: HashMap<u64, usize>,
}

pub(super) fn run(bytes: &[u8]) -> Parsed<Pickle<'_>> {
    let [0x80, 2..=5, rest @ ..] = bytes else {
        return Err("this is not a Python pickle of protocol 2 to 5".into());
    };
    let mut machine = Machine { rest, ..Machine::default() };
    loop {
        let at = bytes.len() - machine.rest.len();
        let locate = |cause| format!("{cause} at byte {at}");
        match machine.take(1).map_err(locate)?[0] {
            b'.' => {
                let root = machine.pop().map_err(locate)?;
                return Ok(Pickle { values: machine.values, root, file_len: bytes.len() });
            }
            opcode => machine.step(opcode).map_err(locate)?,
        }
    }
}

impl<'a> Machine<'a> {
    fn step(&mut self, opcode: u8) -> Parsed<()> {
        let value = match opcode {
            b'N' => Value::Other,
            b'G' => self.take(8).map(|_| Value::Other)?,
            0x88 | 0x89 => Value::Int(i64::from(opcode == 0x88)),
            b'K' => Value::Int(self.unsigned(1)? as i64),
            b'M' => Value::Int(self.unsigned(2)? as i64),
            b'J' => Value::Int(i64::from(self.unsigned(4)? as i32)),
            0x8a => self.long()?,
            b'U' | b'C' | 0x8c => self.counted(1)?,
            b'T' | b'B' | b'X' => self.counted(4)?,
            0x8d | 0x8e | 0x96 => self.counted(8)?,
            b')' | b']' => Value::Sequence(Vec::new()),
            0x85..=0x87 => Value::Sequence(self.pop_last(usize::from(opcode - 0x84))?),
            b't' => Value::Sequence(self.pop_to_mark()?),
            b'}' => Value::Object { call: None, state: None, items: Vec::new() },
            b'c' => self.line().and_then(|_module| self.line()).map(Value::Global)?,
            0x93 => {
                let name = self.pop_last(2)?[1];
                let Value::Bytes(name) = self.values[name] else {
                    return Err(DAMAGED.into());
                };
                Value::Global(name)
            }
            b'R' | 0x81 => {
                let (arguments, callee) = (self.pop()?, self.pop()?);
                Value::Object { call: Some([callee, arguments]), state: None, items: Vec::new() }
            }
            _ => return self.step_without_value(opcode),
        };
        self.stack.push(self.values.len());
        self.values.push(value);
        Ok(())
    }

    fn step_without_value(&mut self, opcode: u8) -> Parsed<()> {
        match opcode {
            b'(' => self.marks.push(self.stack.len()),
            // A frame's length and a read-only flag.
            0x95 => _ = self.take(8)?,
            0x98 => {}
            b'q' | b'r' | 0x94 => {
                let key = match opcode {
                    0x94 => self.memo.len() as u64,
                    _ => self.unsigned(if opcode == b'q' { 1 } else { 4 })?,
                };
                self.memo.insert(key, *self.stack.last().ok_or(DAMAGED)?);
            }
            b'h' | b'j' => {
                let key = self.unsigned(if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).ok_or(DAMAGED)?);
            }
            b'a' | b'e' | b's' | b'u' | b'b' => {
                let operands = match opcode {
                    b'a' | b'b' => self.pop_last(1)?,
                    b's' => self.pop_last(2)?,
                    _ => self.pop_to_mark()?,
                };
                match (opcode, &mut self.values[*self.stack.last().ok_or(DAMAGED)?]) {
                    (b'a' | b'e', Value::Sequence(entries)) => entries.extend(operands),
                    (b'b', Value::Object { state, .. }) => *state = Some(operands[0]),
                    (b's' | b'u', Value::Object { items, .. }) if operands.len().is_multiple_of(2) => {
                        items.extend(operands.as_chunks().0);
                    }
                    _ => return Err(DAMAGED.into()),
                }
            }
            _ => {
                return Err(format!("{DAMAGED}, or holds more than plain data: opcode {opcode:#04x}"));
            }
        }
        Ok(())
    }

    fn take(&mut self, count: usize) -> Parsed<&'a [u8]> {
        Ok(self.rest.split_off(..count).ok_or(CUT_SHORT)?)
    }

    fn unsigned(&mut self, width: usize) -> Parsed<u64> {
        Ok(self.take(width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn long(&mut self) -> Parsed<Value<'a>> {
        match self.unsigned(1)? as usize {
            0 => Ok(Value::Int(0)),
            width @ 1..=8 => {
                let unused_bits = 64 - 8 * width;
                Ok(Value::Int((self.unsigned(width)? as i64) << unused_bits >> unused_bits))
            }
            _ => Err("an integer has more than 64 bits".into()),
        }
    }

    fn counted(&mut self, width: usize) -> Parsed<Value<'a>> {
        let count = usize::try_from(self.unsigned(width)?).map_err(|_| CUT_SHORT)?;
        self.take(count).map(Value::Bytes)
    }

    fn line(&mut self) -> Parsed<&'a [u8]> {
        let len = self.rest.iter().position(|&byte| byte == b'\n').ok_or(CUT_SHORT)?;
        let line = &self.take(len + 1)?[..len];
        if line.ends_with(b"\r") {
            return Err("the pickle was damaged by converting its line endings; copy it as binary".into());
        }
        Ok(line)
    }

    fn pop(&mut self) -> Parsed<usize> {
        Ok(self.stack.pop().ok_or(DAMAGED)?)
    }

    fn pop_last(&mut self, count: usize) -> Parsed<Vec<usize>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or(DAMAGED)?))
    }

    fn pop_to_mark(&mut self) -> Parsed<Vec<usize>> {
        let mark = self.marks.pop().ok_or(DAMAGED)?;
        self.pop_last(self.stack.len().checked_sub(mark).ok_or(DAMAGED)?)
    }
}
