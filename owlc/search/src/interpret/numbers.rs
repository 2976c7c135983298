//! Numbers and their forms as bytes, after the language page and without the runtime's help.

use owl_runtime::Fault;

use super::{Outcome, Run, Scope, Stop, Value};
use crate::tree::{Form, Node};

const HALT: Stop = Stop::Halt(Fault::Length);

pub(super) fn big_endian(bytes: &[u8]) -> Outcome<usize> {
    let mut digits = [0; 8];
    digits[8usize.checked_sub(bytes.len()).ok_or(HALT)?..].copy_from_slice(bytes);
    Ok(u64::from_be_bytes(digits) as usize)
}

pub(super) fn varint(bytes: &[u8]) -> Outcome<usize> {
    let mut digits = bytes.to_vec();
    digits.iter_mut().take(1).for_each(|first| *first %= 64);
    big_endian(&digits)
}

pub(super) fn varint_length(bytes: &[u8]) -> usize {
    [1, 2, 4, 8][usize::from(bytes.first().unwrap_or(&0) / 64)]
}

fn digits(number: usize, width: usize) -> Outcome<Vec<u8>> {
    let all = (number as u128).to_be_bytes();
    let (high, low) = all.split_at(16usize.checked_sub(width).ok_or(Stop::Stuck)?);
    let fits = high.iter().all(|digit| *digit == 0);
    fits.then(|| low.to_vec()).ok_or(HALT)
}

fn shortest_varint(number: usize) -> Outcome<Vec<u8>> {
    let forms = [(1, 0x00), (2, 0x40), (4, 0x80), (8, 0xc0)].into_iter();
    let mut forms = forms.filter(|(width, _)| number < 1 << (8 * width - 2));
    let (width, mark) = forms.next().ok_or(HALT)?;
    let mut bytes = digits(number, width)?;
    bytes[0] += mark;
    Ok(bytes)
}

impl<'a> Run<'a> {
    fn number(&mut self, atom: &Node, scope: &Scope<'a>) -> Outcome<usize> {
        match self.atom(atom, scope)? {
            Value::Number(number) => Ok(number),
            _ => Err(Stop::Stuck),
        }
    }

    /// The length that a type states, which may be a number or the bytes of one.
    pub(super) fn stated_length(
        &mut self,
        atom: &Node,
        scope: &Scope<'a>,
    ) -> Outcome<Option<usize>> {
        self.ghostly(|run| match run.atom(atom, scope)? {
            Value::Number(number) => Ok(number),
            value => big_endian(&value.wire(run.program)?),
        })
    }

    pub(super) fn operator(&mut self, atom: &Node, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        use Value::{Bool, Bytes, Number};
        if let Form::FromBig
        | Form::FromLittle
        | Form::FromVarint
        | Form::VarintLength
        | Form::Slice = atom.form
        {
            let bytes = self.bytes(&atom[0], scope)?;
            return Ok(match atom.form {
                Form::FromBig => Number(big_endian(&bytes)?),
                Form::FromLittle => Number(big_endian(&Vec::from_iter(bytes.into_iter().rev()))?),
                Form::FromVarint => Number(varint(&bytes)?),
                Form::VarintLength => Number(varint_length(&bytes)),
                _ => {
                    let (start, length) =
                        (self.number(&atom[1], scope)?, self.number(&atom[2], scope)?);
                    Bytes(
                        bytes
                            .get(start..start.saturating_add(length))
                            .ok_or(HALT)?
                            .to_vec(),
                    )
                }
            });
        }
        let first = self.number(&atom[0], scope)?;
        Ok(match atom.form {
            Form::AtMost => Bool(first <= self.number(&atom[1], scope)?),
            Form::Minus => Number(first.saturating_sub(self.number(&atom[1], scope)?)),
            Form::BitAnd => Number(first & self.number(&atom[1], scope)?),
            Form::BitOr => Number(first | self.number(&atom[1], scope)?),
            Form::ToBig => Bytes(digits(first, atom[1].number())?),
            Form::ToLittle => Bytes(digits(first, atom[1].number())?.into_iter().rev().collect()),
            Form::ToVarint => Bytes(shortest_varint(first)?),
            Form::Zeros if first > 1 << 16 => return Err(HALT),
            Form::Zeros => Bytes(vec![0; first]),
            _ => return Err(Stop::Stuck),
        })
    }
}
