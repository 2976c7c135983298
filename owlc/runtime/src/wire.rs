//! Wire formats, read and written by Vest's combinators.

use vest_lib::combinators::{Eof, Fixed, Tail, Varied};
use vest_lib::core::exec::{Parser, Prepare, SerializerExt};

use crate::primitives::{self, TAG_LEN};
use crate::secret::raw;
use crate::{Cipher, Data, Declassify, Fault, Public, Secret, SecretSlice, numbers};

/// Takes the fields of a message in order, without copying them.
#[derive(Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Starts at the first byte.
    #[inline]
    pub fn new(bytes: &'a dyn Public) -> Self {
        Self(raw(bytes))
    }

    /// The next `N` bytes.
    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Option<&'a [u8; N]> {
        let (consumed, field) = Fixed::<N>.parse(&self.0).ok()?;
        self.0 = self.0.get(consumed..)?;
        field.try_into().ok()
    }

    /// Skips the next bytes, if they are `expected`.
    #[inline]
    pub fn constant<const N: usize>(&mut self, expected: &[u8; N]) -> Option<()> {
        (self.fixed()? == expected).then_some(())
    }

    #[inline]
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let (consumed, field) = Varied(length).parse(&self.0).ok()?;
        self.0 = self.0.get(consumed..)?;
        Some(field)
    }

    /// The bytes of the next varint.
    #[inline]
    pub fn varint(&mut self) -> Option<&'a [u8]> {
        self.take(numbers::varint_length(&self.0))
    }

    /// As many bytes as the big-endian number `count` says.
    #[inline]
    pub fn prefixed(&mut self, count: &dyn Public) -> Option<&'a [u8]> {
        self.take(numbers::from_be(count).ok()?)
    }

    /// As many bytes as the varint `count` says.
    #[inline]
    pub fn varint_prefixed(&mut self, count: &dyn Public) -> Option<&'a [u8]> {
        self.take(numbers::from_varint(count).ok()?)
    }

    /// All but the last `N` bytes.
    #[inline]
    pub fn before<const N: usize>(&mut self) -> Option<&'a [u8]> {
        self.take(self.0.len().checked_sub(N)?)
    }

    /// Cuts off the zeros at the end, and gives them.
    #[inline]
    pub fn padding(&mut self) -> &'a [u8] {
        let zeros = self.0.iter().rev().take_while(|byte| **byte == 0).count();
        let padding;
        (self.0, padding) = self.0.split_at(self.0.len() - zeros);
        padding
    }

    /// All that is left.
    #[inline]
    pub fn rest(self) -> &'a [u8] {
        self.0
    }

    /// All that is left, if `count` is its length as a big-endian number.
    #[inline]
    pub fn counted(self, count: &dyn Public) -> Option<&'a [u8]> {
        is_length_of(raw(count), self.0).then_some(self.0)
    }

    /// Succeeds if nothing is left.
    #[inline]
    pub fn end(self) -> Option<()> {
        Eof.parse(&self.0).ok().map(|_| ())
    }
}

/// A [`Reader`] whose fields stay secret. It reveals only whether they parse, and their lengths.
pub struct SecretReader<'a>(Reader<'a>);

impl<'a> SecretReader<'a> {
    /// Starts at the first byte.
    #[inline]
    pub fn new(bytes: &'a dyn Data, _: Declassify) -> Self {
        Self(Reader(raw(bytes)))
    }

    /// The next `N` bytes.
    pub fn fixed<const N: usize>(&mut self) -> Option<Secret<N>> {
        self.0.fixed().map(Secret::from_bytes)
    }

    /// Skips the next bytes, if they are `expected`.
    pub fn constant<const N: usize>(&mut self, expected: &[u8; N]) -> Option<()> {
        primitives::equal(self.0.fixed::<N>()?, expected).then_some(())
    }

    /// All but the last `N` bytes.
    #[inline]
    pub fn before<const N: usize>(&mut self) -> Option<SecretSlice<'a>> {
        self.0.before::<N>().map(SecretSlice)
    }

    /// Cuts off the zeros at the end, and gives them. This reveals how many there are.
    #[inline]
    pub fn padding(&mut self) -> SecretSlice<'a> {
        SecretSlice(self.0.padding())
    }

    /// All that is left.
    pub fn rest(self) -> SecretSlice<'a> {
        SecretSlice(self.0.rest())
    }

    /// All that is left, if `count` is its length as a big-endian number.
    pub fn counted(self, count: &dyn Data) -> Option<SecretSlice<'a>> {
        let rest = self.0.rest();
        is_length_of(raw(count), rest).then_some(SecretSlice(rest))
    }

    /// Succeeds if nothing is left.
    #[inline]
    pub fn end(self) -> Option<()> {
        self.0.end()
    }
}

/// Of `count`, which may be secret, this reveals only the answer. It has at most eight bytes.
fn is_length_of(count: &[u8], bytes: &[u8]) -> bool {
    let length = (bytes.len() as u64).to_be_bytes();
    let (high, low) = length.split_at(length.len().saturating_sub(count.len()));
    high.iter().all(|byte| *byte == 0) && primitives::equal(low, count)
}

/// The caller's buffer for one message.
#[derive(Debug)]
pub struct Output<'a> {
    buffer: &'a mut [u8],
    length: usize,
}

impl<'a> Output<'a> {
    /// Holds no message yet.
    #[inline]
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, length: 0 }
    }

    /// The length of the message at the start of the buffer.
    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether there is no message, or an empty one.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The message.
    #[inline]
    pub fn message(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    /// Makes `fields` the message.
    #[inline]
    pub fn write<const K: usize>(&mut self, fields: [&dyn Public; K]) -> Result<(), Fault> {
        self.length = self.serialize(fields, 0)?.end;
        Ok(())
    }

    /// Makes the message `header` and then a ciphertext, which is encrypted in place.
    #[inline]
    pub fn write_sealed<const K: usize>(
        &mut self,
        header: [&dyn Public; K],
        cipher: Cipher,
        key: &dyn Data,
        nonce: &dyn Data,
        plaintext: &dyn Data,
        aad: &dyn Data,
    ) -> Result<(), Fault> {
        let room = self.serialize(header, raw(plaintext).len() + TAG_LEN)?;
        cipher.seal(key, nonce, plaintext, aad, &mut self.buffer[room.clone()])?;
        self.length = room.end;
        Ok(())
    }

    /// Writes `fields` and says where the `spare` bytes after them are, if all of it fits.
    #[inline]
    fn serialize<const K: usize>(
        &mut self,
        fields: [&dyn Public; K],
        spare: usize,
    ) -> Result<std::ops::Range<usize>, Fault> {
        self.length = 0;
        let fields = fields.map(raw);
        let end = fields
            .iter()
            .fold(spare, |sum, field| sum.saturating_add(field.len()));
        let mut rest = self.buffer.get_mut(..end).ok_or(Fault::NoRoom)?;
        for field in fields {
            // Vest's `serialize` checks no bounds: it must get exactly the prepared length.
            let length = Tail.prepare(field).map_err(|_| Fault::Length)?;
            let (room, after) = rest.split_at_mut_checked(length).ok_or(Fault::NoRoom)?;
            Tail.serialize(field, room);
            rest = after;
        }
        Ok(end - spare..end)
    }
}
