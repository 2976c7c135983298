//! The operations that are neither control flow nor cryptography.

use super::bytes::for_secrecy;
use super::value::{self, Access, Form, Origin, Piece, Place, Value};
use super::{Lowering, Supplied};
use crate::build::code::{Code, negate};
use crate::build::facts::{Holding, Traits, collect_types};
use crate::build::identifiers::snake;
use crate::concrete::ir::{Op, Secrecy, Type, Var};
use crate::diagnostic::Result;
use crate::settings::KEY_LENGTH;

impl Lowering<'_> {
    pub(super) fn operation(&mut self, op: &Op, target: Var) -> Result<Value> {
        let program = self.context.program;
        Ok(match op {
            Op::Unit => Value::Unit,
            Op::Bool(value) => Value::Bool(value.to_string()),
            Op::Int(value) => Value::Int(value.to_string()),
            Op::Bytes(bytes) if bytes.is_empty() => Value::Bytes(Vec::new()),
            Op::Bytes(bytes) => Piece::literal(bytes.clone()).into(),
            Op::Block(_) => return self.mistyped("a simple operation"),
            Op::Call(name, arguments) => self.call_host(name, arguments)?,
            Op::Struct(name, vars) => {
                let mut values = Vec::new();
                let fields = program
                    .structure(name)
                    .into_iter()
                    .flat_map(|owner| &owner.fields);
                for (field, var) in fields.zip(vars) {
                    values.push(self.fit(self.get(*var)?, &field.ty));
                }
                Value::Struct(name.clone(), values)
            }
            Op::Variant(owner, name, payload) => {
                let payload = match payload.zip(self.variant(owner, name)?.1) {
                    Some((var, ty)) => Some(Box::new(self.fit(self.get(var)?, ty))),
                    None => None,
                };
                Value::Variant {
                    owner: Some(owner.clone()),
                    name: name.clone(),
                    payload,
                }
            }
            Op::Some(var) => Value::option(Some(self.get(*var)?)),
            Op::None => Value::option(None),
            Op::IsVariant(variant, var) => self.is_variant(variant, self.get(*var)?)?,
            Op::Serialize(var) => Value::Bytes(self.serialize(self.get(*var)?)?),
            Op::Input => self.input().into(),
            Op::Output(var) => self.output(self.pieces(*var)?).map(|()| Value::Unit)?,
            Op::Sample(name) => {
                let length = self.name_length(name)?;
                let variable = self.define(name, format!("rt::sample::<{length}>(entropy)"));

                Piece::owned(variable, Secrecy::Secret, Some(length)).into()
            }
            Op::Get(name) => {
                let parameter = self.supply(Supplied::Name(name.clone()));
                let piece = Piece::owned(parameter, Secrecy::Secret, Some(self.name_length(name)?));
                piece.through(Access::Reference).into()
            }
            Op::GetPublic(name) => {
                let parameter = self.supply(Supplied::PublicKey(name.clone()));
                let piece = Piece::owned(parameter, Secrecy::Public, Some(KEY_LENGTH));
                piece.through(Access::Reference).into()
            }
            Op::Declassify(var) => self.declassify(*var)?,
            Op::GetCounter(name) => self
                .read_counter(name, self.target.unwrap_or("count"))?
                .into(),
            Op::IncrementCounter(name) => self.increment(name).map(|()| Value::Unit)?,
            Op::Concat(left, right) => {
                let pieces = [self.pieces(*left)?, self.pieces(*right)?].concat();
                // Doubling a value over and over must not double the compiler's memory.
                if pieces.len() > 64 {
                    self.gather(pieces).into()
                } else {
                    Value::Bytes(pieces)
                }
            }
            Op::Xor(left, right) => {
                let (left, right) = (self.whole(*left)?, self.whole(*right)?);
                self.xor(&left, &right, self.target.unwrap_or("xored"))
                    .into()
            }
            Op::Length(var) => match value::length(&self.pieces(*var)?) {
                // The checker takes a length to be one that bytes in memory can have.
                Some(length) if isize::try_from(length).is_ok() => Value::Int(length.to_string()),
                _ => {
                    let call = format!("rt::length({})", self.whole(*var)?.argument());
                    Value::Int(self.define("length", call))
                }
            },
            Op::Equal(left, right) => self.equal(*left, *right)?,
            Op::Not(var) => Value::Bool(negate(&self.boolean(*var)?)),
            Op::And(left, right) => match (self.boolean(*left)?, self.boolean(*right)?) {
                (left, right) if left == "true" || right == "false" || left == right => {
                    Value::Bool(right)
                }
                (left, right) if left == "false" || right == "true" => Value::Bool(left),
                (left, right) => Value::Bool(self.define("both", format!("{left} && {right}"))),
            },
            Op::Add(left, right) => self.arithmetic("add", usize::saturating_add, *left, *right)?,
            Op::Multiply(left, right) => {
                self.arithmetic("mul", usize::saturating_mul, *left, *right)?
            }
            Op::Operator(operator, operands) => self.operator(*operator, operands, target)?,
            Op::Crypto(crypto) => self.crypto(crypto, (self.routine().name.clone(), target))?,
        })
    }

    pub(super) fn boolean(&self, var: Var) -> Result<String> {
        match self.get(var)? {
            Value::Bool(text) => Ok(text),
            _ => self.mistyped("a boolean"),
        }
    }

    pub(super) fn name_length(&self, name: &str) -> Result<usize> {
        let declared = self.context.program.name(name);
        declared.map_or_else(|| self.mistyped("a declared name"), |name| Ok(name.length))
    }

    fn is_variant(&mut self, variant: &str, value: Value) -> Result<Value> {
        let test = |value: &Value| {
            matches!(value, Value::Variant { name, .. } if name == variant).to_string()
        };
        if let Value::Variant { .. } = value {
            return Ok(Value::Bool(test(&value)));
        }
        let wish = self
            .target
            .map_or_else(|| format!("is_{variant}"), str::to_owned);
        self.for_each_variant(value, &wish, &mut |_, known| Ok(test(&known)))
            .map(Value::Bool)
    }

    fn call_host(&mut self, name: &str, arguments: &[Var]) -> Result<Value> {
        let program = self.context.program;
        let Some(callee) = program.routine(name) else {
            return self.mistyped("a declared routine");
        };
        let mut stored = Vec::new();
        for (parameter, argument) in callee.parameters.iter().zip(arguments) {
            let ty = &callee.variable(*parameter).ty;
            if self.context.traits(ty, Holding::Opaque) < Traits::Clone {
                return self
                    .mistyped("arguments without the state of a run, which the host could keep");
            }
            stored.push(self.store(self.get(*argument)?, ty, Holding::Opaque)?);
        }
        self.learned.host.insert(name.to_owned());
        collect_types(program, &callee.result, &mut self.learned.accepted);
        let call = format!("host.{}({})", snake(name), stored.join(", "));
        if callee.result == Type::Unit {
            self.code.push(Code::Effect(call));
            return Ok(Value::Unit);
        }
        let place = Place {
            expression: self.define("answer", call),
            access: Access::Owned,
            ty: callee.result.clone(),
            holding: Holding::Plain,
            origin: Origin::default(),
        };
        Ok(place.read())
    }

    fn is_interactive(&mut self, needs_network: bool) -> bool {
        if needs_network {
            self.learned.interactive.insert(self.exported.name.clone());
        }
        self.context.facts.interactive.contains(&self.exported.name)
    }

    fn input(&mut self) -> Piece {
        let expression = if self.is_interactive(self.path.has_input || self.path.has_output) {
            self.define(
                "message",
                "network.receive().ok_or(Fault::Network)?".to_owned(),
            )
        } else {
            "input".to_owned()
        };
        self.path.has_input = true;
        Piece::owned(expression, Secrecy::Public, None)
    }

    fn output(&mut self, pieces: Vec<Piece>) -> Result<()> {
        if value::secrecy(&pieces) == Secrecy::Secret {
            return self.mistyped("public bytes");
        }
        let call = if self.is_interactive(self.path.has_output) {
            format!(
                "network.send(&rt::concat({})).ok_or(Fault::Network)?",
                self.list(&pieces)
            )
        } else if let Some((
            Piece {
                form: Form::Sealing(_),
                expression,
                ..
            },
            header,
        )) = pieces.split_last()
        {
            format!("output.write_sealed({}, {expression})?", self.list(header))
        } else {
            format!("output.write({})?", self.list(&pieces))
        };
        self.path.has_output = true;
        self.code.push(Code::Effect(call));
        Ok(())
    }

    fn declassify(&mut self, var: Var) -> Result<Value> {
        let pieces = self.pieces(var)?;
        if value::secrecy(&pieces) == Secrecy::Public {
            return Ok(Value::Bytes(pieces));
        }
        let secret = self.gather(pieces);
        let (function, length) = match secret.form {
            Form::Loose => ("declassify_vec", None),
            _ => ("declassify", secret.length),
        };
        let wish = format!("public_{}", self.name_of(var, "bytes"));
        let variable = self.define(
            &wish,
            format!("rt::{function}({}, Declassify)", secret.argument()),
        );
        Ok(Piece {
            length: secret.length,
            ..Piece::owned(variable, Secrecy::Public, length)
        }
        .into())
    }

    pub(super) fn xor(&mut self, left: &Piece, right: &Piece, wish: &str) -> Piece {
        let secrecy = left.secrecy.max(right.secrecy);
        let bound = [left.length, right.length].into_iter().flatten().min();
        let function = self.with_room(for_secrecy("xor", secrecy), bound);
        let call = format!("{function}({}, {})", left.argument(), right.argument());
        let piece = Piece::owned(self.temporary(wish, call), secrecy, None);
        let length = left
            .length
            .zip(right.length)
            .map(|(left, right)| left.min(right));
        Piece { length, ..piece }.from(left.origin.and(right.origin))
    }

    fn equal(&mut self, left: Var, right: Var) -> Result<Value> {
        let test = match (self.get(left)?, self.get(right)?) {
            (Value::Bytes(left), Value::Bytes(right)) => {
                let (left, right) = (self.gather(left), self.gather(right));
                let operands = format!("{}, {}", left.argument(), right.argument());
                match left.secrecy.max(right.secrecy) {
                    Secrecy::Public => format!("rt::equal({operands})"),
                    Secrecy::Secret => format!("rt::secret_equal({operands}, Declassify)"),
                }
            }
            (Value::Bool(left), Value::Bool(right)) => match (left.as_str(), right.as_str()) {
                ("true", other) | (other, "true") => return Ok(Value::Bool(other.to_owned())),
                ("false", other) | (other, "false") => return Ok(Value::Bool(negate(other))),
                _ if left == right => return Ok(Value::Bool("true".to_owned())),
                _ => format!("{left} == {right}"),
            },
            (Value::Int(left), Value::Int(right)) => {
                if left == right
                    || (left.parse::<usize>().is_ok() && right.parse::<usize>().is_ok())
                {
                    return Ok(Value::Bool((left == right).to_string()));
                }
                format!("{left} == {right}")
            }
            _ => return self.mistyped("two byte strings, two integers or two booleans"),
        };
        Ok(Value::Bool(self.define("equal", test)))
    }

    fn arithmetic(
        &mut self,
        name: &str,
        fold: fn(usize, usize) -> usize,
        left: Var,
        right: Var,
    ) -> Result<Value> {
        let (Value::Int(left), Value::Int(right)) = (self.get(left)?, self.get(right)?) else {
            return self.mistyped("two integers");
        };
        Ok(Value::Int(match (left.parse(), right.parse()) {
            (Ok(left), Ok(right)) => fold(left, right).to_string(),
            _ => self.define(
                "number",
                format!("usize::saturating_{name}({left}, {right})"),
            ),
        }))
    }
}
