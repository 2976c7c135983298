//! What the executor takes the standard library to do.

use super::numbers::{sized, sum_fits};
use super::run::{Flow, Run, unmodelled};
use super::value::{Place, Value};

pub fn function(name: &str, arguments: &[Value]) -> Flow<Value> {
    let number =
        |bytes: Vec<Value>| Value::Number(8 * bytes.len() as u32, Value::List(bytes).term());
    Ok(match (name, arguments) {
        ("u32::from_be_bytes" | "u64::from_be_bytes", [Value::List(bytes)]) => {
            number(bytes.clone())
        }
        ("u64::from_le_bytes", [Value::List(bytes)]) => {
            number(bytes.iter().rev().cloned().collect())
        }
        ("u64::try_from", [size @ Value::Number(64, _)]) => Value::tuple("Ok", [size.clone()]),
        _ => return unmodelled(format!("the function `{name}`")),
    })
}

fn option(value: Option<Value>) -> Value {
    Value::tuple(if value.is_some() { "Some" } else { "None" }, value)
}

impl Run<'_> {
    pub(super) fn library_method(
        &mut self,
        place: &Place,
        name: &str,
        arguments: &[Value],
    ) -> Flow<Value> {
        let receiver = self.read(place)?;
        let inner = || receiver.at("0").clone();
        let variant = match &receiver {
            Value::Number(bits, term) => return self.number_method(*bits, term, name, arguments),
            Value::Record(variant, _) => variant.as_str(),
            Value::List(_) => "slice",
            _ => "",
        };
        Ok(match (variant, name, arguments) {
            ("Ok", "ok", []) => option(Some(inner())),
            ("Err", "ok", []) => option(None),
            ("None", "map" | "filter", [_]) | ("Ok", "map_err", [_]) => receiver,
            ("Some", "map", [f]) | ("Err", "map_err", [f]) => {
                Value::tuple(variant, [self.apply(f, vec![inner()])?])
            }
            ("None", "map_or", [default, _]) => default.clone(),
            ("Some", "map_or", [_, f]) => self.apply(f, vec![inner()])?,
            ("Some", "filter", [keeps]) => {
                let item = Value::Reference(self.store(inner()));
                let keeps = self.apply(keeps, vec![item])?.term();
                option(self.branch(&keeps).then(inner))
            }
            ("slice", "copy_from_slice", [Value::Reference(from)]) if !place.steps.is_empty() => {
                self.write(place, self.read(from)?)?;
                Value::unit()
            }
            ("Range", "next", []) => {
                let (start, end) = (receiver.at("start").term(), receiver.at("end").term());
                if !self.branch(&format!("(bvult {start} {end})")) {
                    return Ok(option(None));
                }
                let next = Value::Number(64, format!("(bvadd {start} (_ bv1 64))"));
                self.write(&place.field("start"), next)?;
                option(Some(receiver.at("start").clone()))
            }
            ("AtomicU64", "fetch_update", [_, _, update]) => self.fetch_update(place, update)?,
            _ => return unmodelled(format!("the method `{name}` of {receiver:?}")),
        })
    }

    fn number_method(
        &mut self,
        bits: u32,
        a: &str,
        name: &str,
        arguments: &[Value],
    ) -> Flow<Value> {
        let b = match (name, arguments) {
            ("to_be_bytes", []) => return Ok(Value::List(Value::bytes_of(bits, a))),
            (_, [b]) => sized(bits, b)?,
            _ => return unmodelled(format!("the method `{name}` of a number")),
        };
        let (sum, fits) = (format!("(bvadd {a} {b})"), sum_fits(a, &b));
        let term = match name {
            "min" => format!("(ite (bvult {a} {b}) {a} {b})"),
            "wrapping_add" => sum,
            "saturating_add" => format!("(ite {fits} {sum} (bvnot (_ bv0 {bits})))"),
            "checked_add" => {
                return Ok(option(
                    self.branch(&fits).then_some(Value::Number(bits, sum)),
                ));
            }
            _ => return unmodelled(format!("the method `{name}` of a number")),
        };
        Ok(Value::Number(bits, term))
    }

    /// One indivisible step. That is exact however threads interleave, provided that a call takes
    /// one such step only, and that `update`, which may be tried many times, changes nothing.
    fn fetch_update(&mut self, atomic: &Place, update: &Value) -> Flow<Value> {
        if std::mem::replace(&mut self.has_used_atomic, true) {
            return unmodelled("a second atomic operation, before which another thread may run");
        }
        let (variables, old) = (self.variables.clone(), self.read(&atomic.field("0"))?);
        let new = self.apply(update, vec![old.clone()])?;
        if !self.variables.starts_with(&variables) {
            return unmodelled("an atomic update with an effect");
        }
        if new.is("None") {
            return Ok(Value::tuple("Err", [old]));
        }
        self.write(
            &atomic.field("0"),
            Value::Number(64, sized(64, new.at("0"))?),
        )?;
        Ok(Value::tuple("Ok", [old]))
    }
}
