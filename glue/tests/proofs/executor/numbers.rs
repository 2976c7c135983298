//! Unsigned arithmetic as bit-vectors, with the conditions under which Rust panics.

use syn::{BinOp, Type};

use super::run::{Flow, Run, unmodelled};
use super::source::{Definition, text};
use super::value::Value;

pub const NO_OVERFLOW: &str = "nothing overflows";

pub fn bits_of(name: &str) -> Option<u32> {
    match name {
        "u8" => Some(8),
        "u32" => Some(32),
        "u64" | "usize" => Some(64),
        _ => None,
    }
}

/// The term of a number that rustc has found to have `bits` bits.
pub fn sized(bits: u32, value: &Value) -> Flow<String> {
    match value {
        Value::Literal(n) if u128::from(*n) >> bits == 0 => Ok(Value::constant(bits, *n).term()),
        Value::Number(own, term) if *own == bits => Ok(term.clone()),
        other => unmodelled(format!("{other:?} as a number of {bits} bits")),
    }
}

/// Gives a literal the width of the value that it replaces.
pub fn like(old: &Value, new: Value) -> Flow<Value> {
    match old {
        Value::Number(bits, _) => Ok(Value::Number(*bits, sized(*bits, &new)?)),
        _ => Ok(new),
    }
}

/// Gives a literal the width of its declared type.
pub fn typed(declared: &Type, value: Value) -> Flow<Value> {
    match bits_of(&text(declared)) {
        Some(bits) => Ok(Value::Number(bits, sized(bits, &value)?)),
        None => Ok(value),
    }
}

pub fn cast(value: &Value, target: &Type) -> Flow<Value> {
    match (value, bits_of(&text(target))) {
        (Value::Number(from, term), Some(to)) if to > *from && constant(term).is_some() => {
            Ok(Value::constant(to, constant(term).unwrap()))
        }
        (Value::Number(from, term), Some(to)) => Ok(Value::Number(to, resized(term, *from, to))),
        _ => unmodelled(format!("a cast of {value:?} to `{}`", text(target))),
    }
}

/// The number that a term is, if it is written as one.
pub fn constant(term: &str) -> Option<u64> {
    term.strip_prefix("(_ bv")?.split(' ').next()?.parse().ok()
}

fn resized(term: &str, from: u32, to: u32) -> String {
    match to.checked_sub(from) {
        Some(0) => term.to_owned(),
        Some(more) => format!("((_ zero_extend {more}) {term})"),
        None => format!("((_ extract {} 0) {term})", to - 1),
    }
}

/// Whether the sum of two terms fits their width.
pub fn sum_fits(a: &str, b: &str) -> String {
    format!("(bvuge (bvadd {a} {b}) {a})")
}

impl Run<'_> {
    /// Applies an operator that evaluates both of its operands.
    pub(super) fn operate(&mut self, operator: &BinOp, a: &Value, b: &Value) -> Flow<Value> {
        let symbol = text(operator);
        let bits = match (a, b) {
            (Value::Literal(a), Value::Literal(b)) => return fold(&symbol, *a, *b),
            (Value::Record(..), _) => return self.compare_records(&symbol, a, b),
            (Value::Number(bits, a), _) if symbol == "<<" => return self.shift(*bits, a, b),
            (Value::Number(bits, _), _) => *bits,
            // The operands of a shift need not have one type, so a literal's would be a guess.
            (_, Value::Number(bits, _)) if symbol != "<<" => *bits,
            _ => return unmodelled(format!("{a:?} {symbol} {b:?}")),
        };
        let (a, b) = (sized(bits, a)?, sized(bits, b)?);
        // Z3 would build a whole divider, and take a hundred times as long.
        if let Some(divisor) = constant(&b).filter(|it| it.is_power_of_two()) {
            let with =
                |function, n| Value::Number(bits, format!("({function} {a} (_ bv{n} {bits}))"));
            match symbol.as_str() {
                "/" => return Ok(with("bvlshr", divisor.ilog2().into())),
                "%" => return Ok(with("bvand", divisor - 1)),
                _ => {}
            }
        }
        let nonzero = format!("(distinct {b} (_ bv0 {bits}))");
        let (function, condition) = match symbol.as_str() {
            "+" | "+=" => ("bvadd", Some((NO_OVERFLOW, sum_fits(&a, &b)))),
            "-" => ("bvsub", Some((NO_OVERFLOW, format!("(bvuge {a} {b})")))),
            "*" => (
                "bvmul",
                Some((NO_OVERFLOW, format!("(bvumul_noovfl {a} {b})"))),
            ),
            "/" => ("bvudiv", Some(("no divisor is zero", nonzero))),
            "%" => ("bvurem", Some(("no divisor is zero", nonzero))),
            "&" => ("bvand", None),
            "|" | "|=" => ("bvor", None),
            "^" | "^=" => ("bvxor", None),
            _ => return compare(&symbol, &a, &b),
        };
        if let Some((name, condition)) = condition {
            self.require(name, &condition);
        }
        Ok(Value::Number(bits, format!("({function} {a} {b})")))
    }

    fn shift(&mut self, bits: u32, number: &str, by: &Value) -> Flow<Value> {
        let width = match by {
            Value::Number(width, _) => *width,
            _ => bits,
        };
        let by = sized(width, by)?;
        self.require(NO_OVERFLOW, &format!("(bvult {by} (_ bv{bits} {width}))"));
        let by = resized(&by, width, bits);
        Ok(Value::Number(bits, format!("(bvshl {number} {by})")))
    }

    /// Compares structs that hold one array of bytes. A derived order is that of a dictionary,
    /// which is the order of the numbers that the bytes spell.
    fn compare_records(&self, symbol: &str, a: &Value, b: &Value) -> Flow<Value> {
        if let Value::Record(name, fields) = a
            && let Some((_, Definition::Struct(declared))) = self.items.get(name)
            && let derived = String::from_iter(declared.attrs.iter().map(text))
            && derived.contains("PartialEq , Eq , PartialOrd , Ord")
            && let [Value::List(_)] = Vec::from_iter(fields.values())[..]
        {
            return compare(symbol, &a.at("0").term(), &b.at("0").term());
        }
        unmodelled(format!("an order that is not derived, of {a:?}"))
    }
}

/// Neither operation makes a result smaller, so if the last result fits its type then all did.
fn fold(symbol: &str, a: u64, b: u64) -> Flow<Value> {
    let result = match symbol {
        "+" => a.checked_add(b),
        "<<" if a > 0 && b <= a.leading_zeros().into() => Some(a << b),
        _ => None,
    };
    match result {
        Some(result) => Ok(Value::Literal(result)),
        None => unmodelled(format!("{a} {symbol} {b}, whose type is not known")),
    }
}

fn compare(symbol: &str, a: &str, b: &str) -> Flow<Value> {
    let relation = match symbol {
        "==" => "=",
        "!=" => "distinct",
        "<" => "bvult",
        "<=" => "bvule",
        ">" => "bvugt",
        ">=" => "bvuge",
        _ => return unmodelled(format!("the operator `{symbol}`")),
    };
    Ok(Value::Bool(format!("({relation} {a} {b})")))
}
