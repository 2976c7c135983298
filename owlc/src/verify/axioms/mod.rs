//! The axioms: what each function that generated code may call does.
//!
//! A call that is not in [`AXIOMS`] is refused. `tests.rs` runs every entry against the
//! real function. A method's receiver is its operand 0.

mod call;
mod effects;
#[cfg(test)]
mod tests;

pub(super) use call::Call;
use call::{Any, Public, SCRATCH, Secret};

use super::refusal::Result;
use super::rust::{Handle, Value};
use super::trace::Effect;
use crate::resolve::Operator as Op;
use crate::settings::CounterFormat;
use crate::spec::Function::*;
use crate::spec::Scheme;

type Axiom = fn(&mut Call<'_, '_>) -> Result<Value>;

/// How large the result of an axiom is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Yield {
    /// At most a signature in a `Result`.
    Small,
    /// As long as a generic argument says.
    Generic,
    /// As large as operand 0.
    Operand,
    /// No larger than all operands together.
    Operands,
}

/// The size of what an axiom gives, if `is_it` accepts the name of one.
pub(super) fn yields(is_it: impl Fn(&str) -> bool) -> Option<Yield> {
    Some(match AXIOMS.iter().find(|it| is_it(it.0))?.0 {
        "rt::array" | "rt::secret_array" | "rt::sample" | "rt::kdf" | "rt::seal" | "rt::open"
        | "rt::expand" | "rt::to_be" | "rt::to_le" | "rt::scratch" | "Bytes.part"
        | "Reader.fixed" => Yield::Generic,
        "rt::Secret::from_bytes"
        | "rt::declassify"
        | "Any.clone"
        | "Slot.as_ref"
        | "Ticket.redeem" => Yield::Operand,
        "Option.ok_or" => Yield::Operands,
        _ => Yield::Small,
    })
}

/// Each function's name, the number of its operands, and its meaning.
/// One that can give a large value must also be in [`yields`].
#[rustfmt::skip]
const AXIOMS: &[(&str, usize, Axiom)] = &[
    // Bytes.
    ("rt::length", 1, |c| Ok(Value::Int(c.pure(Length, &[c.bytes(0, Any)?])?))),
    ("rt::expect_length", 2, |c| c.sized(c.bytes(0, Any)?, c.int(1)?, Value::UNIT)),
    ("rt::array", 1, |c| c.array(c.bytes(0, Public)?, Public)),
    ("rt::secret_array", 1, |c| c.array(c.bytes(0, Any)?, Secret)),
    ("rt::concat", 1, |c| Ok(Public.of(c.joined(0, Public)?))),
    ("rt::secret_concat", 1, |c| Ok(Secret.of(c.joined(0, Any)?))),
    ("rt::xor", 2, |c| Ok(Public.of(c.pure(Xor, &c.each(0..2, Public)?)?))),
    ("rt::secret_xor", 2, |c| Ok(Secret.of(c.pure(Xor, &c.each(0..2, Any)?)?))),
    ("rt::equal", 2, |c| Ok(Value::Bool(c.pure(Equal, &c.each(0..2, Public)?)?))),
    ("rt::secret_equal", 3, |c| Ok(Value::Bool(c.reveal(Equal, &c.each(0..2, Any)?)?))),

    ("rt::slice", 3, |c| c.operator(Op::Slice, Public)),
    ("rt::secret_slice", 3, |c| c.operator(Op::Slice, Secret)),
    ("rt::zeros", 1, |c| c.operator(Op::Zeros, Public)),

    // Numbers.
    ("rt::at_most", 2, |c| c.operator(Op::AtMost, Public)),
    ("std::usize::saturating_sub", 2, |c| c.operator(Op::Minus, Public)),
    ("rt::bit_and", 2, |c| c.operator(Op::BitAnd, Public)),
    ("rt::bit_or", 2, |c| c.operator(Op::BitOr, Public)),
    ("rt::from_be", 1, |c| c.operator(Op::FromBig, Public)),
    ("rt::from_le", 1, |c| c.operator(Op::FromLittle, Public)),
    ("rt::from_varint", 1, |c| c.operator(Op::FromVarint, Public)),
    ("rt::varint_length", 1, |c| c.operator(Op::VarintLength, Public)),
    ("rt::to_be", 1, |c| c.operator(Op::ToBig, Public)),
    ("rt::to_le", 1, |c| c.operator(Op::ToLittle, Public)),
    ("rt::to_varint", 1, |c| c.operator(Op::ToVarint, Public)),

    // The methods of a scratch mean what the functions of their names do.
    ("rt::scratch", 0, |_| Ok(Value::variant(SCRATCH, None))),
    ("Scratch.concat", 2, |c| Ok(Public.of(c.joined(1, Public)?))),
    ("Scratch.secret_concat", 2, |c| Ok(Secret.of(c.joined(1, Any)?))),
    ("Scratch.xor", 3, |c| Ok(Public.of(c.pure(Xor, &c.each(1..3, Public)?)?))),
    ("Scratch.secret_xor", 3, |c| Ok(Secret.of(c.pure(Xor, &c.each(1..3, Any)?)?))),
    ("Scratch.seal_vec", 6, |c| c.may_halt(Seal(c.cipher(1)?), &c.each(2..6, Any)?, Public)),
    ("Scratch.open_vec", 7, |c| Ok(Value::option(c.open(1)?.map(|text| Secret.of(text))))),

    // Secrets.
    ("rt::classify", 1, |c| Ok(Secret.of(c.bytes(0, Any)?))),
    ("rt::Secret::from_bytes", 1, |c| Ok(Secret.of(c.bytes(0, Any)?))),
    ("rt::declassify", 2, |c| Ok(Public.of(c.reveal(Identity, &[c.bytes(0, Any)?])?))),
    ("rt::declassify_vec", 2, |c| Ok(Public.of(c.reveal(Identity, &[c.bytes(0, Any)?])?))),
    ("rt::sample", 1, |c| Ok(Secret.of(c.sample(0, c.constant(0)?)?))),
    ("Bytes.part", 1, |c| {
        let (whole, start, length) = (c.bytes(0, Any)?, c.number(0)?, c.number(1)?);
        let end = c.pure(Sum, &[start, length])?;
        c.insist(c.pure(AtMost, &[end, c.terms().length(whole)])?, "this part is out of bounds")?;
        Ok(Secret.of(c.pure(Slice, &[whole, start, length])?))
    }),

    // Hashes, MACs, Diffie-Hellman and signatures.
    ("rt::hash", 2, |c| Ok(Public.of(c.pure(Hash(c.hash(0)?), &[c.joined(1, Public)?])?))),
    ("rt::secret_hash", 2, |c| Ok(Secret.of(c.pure(Hash(c.hash(0)?), &[c.joined(1, Any)?])?))),
    ("rt::hmac", 3, |c| Ok(Secret.of(c.pure(Hmac(c.hash(0)?), &[c.bytes(1, Any)?, c.joined(2, Any)?])?))),
    ("rt::kdf", 4, |c| {
        let operands = [c.bytes(1, Any)?, c.joined(2, Any)?, c.joined(3, Any)?, c.declared_length()?];
        Ok(Secret.of(c.pure(Kdf(c.hash(0)?), &operands)?))
    }),
    ("rt::expand", 3, |c| {
        let operands = [c.bytes(1, Any)?, c.joined(2, Any)?, c.declared_length()?];
        Ok(Secret.of(c.pure(Expand(c.hash(0)?), &operands)?))
    }),
    ("rt::mac", 3, |c| c.may_halt(c.mac(0, Mac)?, &[c.bytes(1, Any)?, c.joined(2, Any)?], Public)),
    ("rt::secret_mac", 3, |c| c.may_halt(c.mac(0, Mac)?, &[c.bytes(1, Any)?, c.joined(2, Any)?], Secret)),
    ("rt::mac_verify", 5, |c| {
        let operands = [c.bytes(1, Any)?, c.joined(2, Any)?, c.bytes(3, Any)?];
        Ok(Value::Bool(c.reveal(c.mac(0, MacHolds)?, &operands)?))
    }),
    ("rt::is_group_element", 1, |c| Ok(Value::Bool(c.pure(IsGroupElement, &[c.bytes(0, Public)?])?))),
    ("rt::dh_public", 1, |c| Ok(Public.of(c.reveal(DhPublic, &[c.bytes(0, Any)?])?))),
    ("rt::dh_combine", 2, |c| {
        if c.bytes(0, Public).is_err() {
            // Whether it halts tells something of the public key.
            c.reveal(IsGroupElement, &[c.bytes(0, Any)?])?;
        }
        c.may_halt(DhShared, &c.each(0..2, Any)?, Secret)
    }),
    ("rt::sign", 2, |c| c.may_halt(Sign, &[c.bytes(0, Any)?, c.bytes(1, Public)?], Public)),
    ("rt::secret_sign", 2, |c| c.may_halt(Sign, &c.each(0..2, Any)?, Secret)),
    ("rt::verify", 4, |c| Ok(Value::Bool(c.reveal(SignatureHolds, &c.each(0..3, Any)?)?))),

    // Encryption. From the cipher on, the operands are key, nonce, text and associated data.
    ("rt::seal_vec", 5, |c| c.may_halt(Seal(c.cipher(0)?), &c.each(1..5, Any)?, Public)),
    ("rt::seal", 5, |c| {
        let sealed = c.may_halt(Seal(c.cipher(0)?), &c.each(1..5, Any)?, Public)?;
        c.then(sealed, |c, sealed| c.array(sealed, Public))
    }),
    ("rt::open_vec", 6, |c| Ok(Value::option(c.open(0)?.map(|text| Secret.of(text))))),
    ("rt::open", 6, |c| {
        let length = c.pure(Sum, &[c.number(0)?, c.terms().int(16)])?;
        let fits = c.decide(c.pure(Equal, &[c.terms().length(c.bytes(3, Any)?), length])?)?;
        Ok(Value::option(c.open(0)?.filter(|_| fits).map(|text| Secret.of(text))))
    }),
    ("rt::open_into", 7, |c| {
        let text = c.terms().apply(Opened(c.cipher(1)?), &c.each(2..6, Any)?);
        if !c.has_room(0, Handle::Exit, text)? {
            return Ok(c.excused("NoRoom"));
        }
        let delivered = c.open(1)?.map(|text| c.deliver(text)).transpose()?;
        Ok(Value::option(delivered).ok())
    }),
    ("rt::deliver", 2, |c| match c.has_room(0, Handle::Exit, c.bytes(1, Any)?)? {
        true => Ok(c.deliver(c.bytes(1, Any)?)?.ok()),
        false => Ok(c.excused("NoRoom")),
    }),
    ("rt::encrypt", 3, |c| match c.decide(c.terms().has_length(c.bytes(0, Any)?, 32))? {
        true => c.encrypt(Scheme::SharedKey),
        false => Ok(Value::fault("Length")),
    }),
    ("rt::public_encrypt", 3, |c| c.encrypt(Scheme::PublicKey)),
    ("rt::decrypt", 3, |c| c.decrypt(Scheme::SharedKey)),
    ("rt::public_decrypt", 3, |c| c.decrypt(Scheme::PublicKey)),

    // Counters.
    ("rt::le64", 1, |c| Ok(Public.of(c.pure(Encode(CounterFormat::Le64), &[c.int(0)?])?))),
    ("rt::be96", 1, |c| Ok(Public.of(c.pure(Encode(CounterFormat::Be96), &[c.int(0)?])?))),
    ("rt::Counter::new", 1, |c| Ok(Value::Counter(c.int(0)?))),
    ("Counter.issued", 1, |c| Ok(Value::Int(c.counter()?))),
    ("Counter.advance", 1, |c| c.advance()),
    ("Ticket.redeem", 1, |c| match c.operand(0) {
        Value::Ticket(state, number) => Ok(Value::Tuple(vec![(**state).clone(), Value::Int(*number)])),
        _ => c.wrong(0, "a ticket"),
    }),

    // Parsing. `SecretReader` has the methods of `Reader`.
    ("rt::Reader::new", 1, |c| Ok(c.reader(c.bytes(0, Public)?, false))),
    ("rt::SecretReader::new", 2, |c| Ok(c.reader(c.bytes(0, Any)?, true))),
    ("Reader.fixed", 1, |c| Ok(Value::option(c.read(c.constant(0)?)?.map(|(field, kind)| kind.of(field))))),
    ("Reader.constant", 2, |c| {
        let expected = c.bytes(1, Public)?;
        let Some((field, kind)) = c.read(c.fixed_length(expected)?)? else {
            return Ok(Value::option(None));
        };
        if kind == Secret {
            c.release(Equal, &[field, expected]);
        }
        Ok(Value::option(c.decide(c.pure(Equal, &[field, expected])?)?.then_some(Value::UNIT)))
    }),
    ("Reader.rest", 1, |c| c.rest().map(|(rest, kind)| kind.of(rest))),
    ("Reader.counted", 2, |c| {
        let (rest, kind) = c.rest()?;
        let count = c.bytes(1, if kind == Secret { Any } else { Public })?;
        let Some(operands) = c.terms().counting(count, rest) else {
            return c.wrong(1, "a fixed number of bytes, at most eight");
        };
        if kind == Secret {
            c.release(Equal, &operands);
        }
        Ok(Value::option(c.decide(c.pure(Equal, &operands)?)?.then_some(kind.of(rest))))
    }),
    ("Reader.varint", 1, |c| c.rest().and_then(|(rest, _)| c.read_counted(Op::VarintLength, rest))),
    ("Reader.prefixed", 2, |c| c.read_counted(Op::FromBig, c.bytes(1, Public)?)),
    ("Reader.varint_prefixed", 2, |c| c.read_counted(Op::FromVarint, c.bytes(1, Public)?)),
    ("Reader.before", 1, |c| Ok(Value::option(c.read_before(c.number(0)?)?.map(|(field, kind)| kind.of(field))))),
    ("Reader.padding", 1, |c| c.padding()),
    ("Reader.end", 1, |c| {
        let is_empty = c.terms().has_length(c.rest()?.0, 0);
        Ok(Value::option(c.decide(is_empty)?.then_some(Value::UNIT)))
    }),

    // Messages.
    ("Output.write", 2, |c| match c.has_room(0, Handle::Output, c.joined(1, Public)?)? {
        true => c.write(c.joined(1, Public)?),
        false => Ok(c.excused("NoRoom")),
    }),
    ("Output.write_sealed", 7, |c| {
        let (seal, operands) = (Seal(c.cipher(2)?), c.each(3..7, Any)?);
        let message = c.pure(Concat, &[c.joined(1, Public)?, c.terms().apply(seal, &operands)])?;
        if !c.has_room(0, Handle::Output, message)? {
            return Ok(c.excused("NoRoom"));
        }
        // Were it to halt, the header would already be in the buffer.
        c.reveal(seal, &operands)?;
        c.write(message)
    }),
    ("Network.receive", 1, |c| Ok(Value::option(c.network_works()?.then(|| Public.of(c.receive()))))),
    ("Network.send", 2, |c| {
        // A network that fails has still seen the message.
        c.perform(Effect::Output(c.bytes(1, Public)?));
        Ok(Value::option(c.network_works()?.then_some(Value::UNIT)))
    }),

    // As a statement of its own, it also lets paths stop and merge.
    ("rt::meet", 1, |_| Ok(Value::UNIT)),

    // The standard library.
    ("std::u64::saturating_add", 2, |c| Ok(Value::Int(c.pure(Add, &[c.int(0)?, c.int(1)?])?))),
    ("Any.clone", 1, |c| Ok(c.operand(0).clone())),
    ("Slot.as_ref", 1, |c| c.slot().map(Value::option)),
    ("Option.ok_or", 2, |c| Ok(match c.operand(0) {
        Value::Variant(_, Some(value)) => (**value).clone().ok(),
        _ => Value::variant("std::Err", Some(c.operand(1).clone())),
    })),
    ("std::usize::saturating_add", 2, |c| Ok(Value::Int(c.pure(Add, &[c.int(0)?, c.int(1)?])?))),
    ("std::usize::saturating_mul", 2, |c| Ok(Value::Int(c.pure(Multiply, &[c.int(0)?, c.int(1)?])?))),
];
