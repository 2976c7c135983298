//! Names of items, and calls. A function of the source is run in place.

use std::collections::BTreeMap;

use syn::{FnArg, ReturnType, Type};

use super::expressions::Scope;
use super::numbers::{sized, typed};
use super::run::{Flow, Run, Stop, unmodelled};
use super::source::{Definition, segments, text};
use super::value::{Place, Value};

impl Run<'_> {
    /// The full name of an item of the source, or else the path as it is written.
    pub(super) fn resolve(&self, path: &syn::Path, scope: &Scope) -> String {
        let written = segments(path).join("::");
        let full = match (written.strip_prefix("Self"), &scope.home.owner) {
            (Some(rest), Some(owner)) => format!("{owner}{rest}"),
            _ => format!("{}::{written}", scope.home.krate),
        };
        match self.items.get(&full) {
            Some(_) => full,
            None => written,
        }
    }

    /// The value of a path that is not a variable.
    pub(super) fn item(&mut self, path: &syn::Path, scope: &Scope) -> Flow<Value> {
        let name = self.resolve(path, scope);
        Ok(match (self.items.get(&name), name.as_str()) {
            (Some((home, Definition::Constant(it))), _) => {
                typed(&it.ty, self.evaluate(&it.expr, &Scope::new(home))?)?
            }
            (None, "u64::MAX") => Value::constant(64, u64::MAX),
            (None, "u64::BITS") => Value::constant(32, 64),
            (None, "None") => Value::tuple("None", []),
            // A variant without fields stays a name too. No operator or pattern accepts one.
            _ => Value::Function(name),
        })
    }

    /// Calls a function by its full name.
    pub fn call(&mut self, name: &str, arguments: Vec<Value>) -> Flow<Value> {
        let Some((home, Definition::Function(signature, body))) = self.items.get(name) else {
            return self.call_elsewhere(name, arguments);
        };
        let mut scope = Scope::new(home);
        assert_eq!(signature.inputs.len(), arguments.len(), "{name}");
        for (parameter, argument) in signature.inputs.iter().zip(arguments) {
            match parameter {
                FnArg::Receiver(_) => scope.define("self", self.store(argument)),
                FnArg::Typed(it) => self.bind(&it.pat, typed(&it.ty, argument)?, &mut scope)?,
            }
        }
        let result = returned(self.block(body, &scope))?;
        match &signature.output {
            ReturnType::Type(_, declared) => typed(declared, result),
            ReturnType::Default => Ok(result),
        }
    }

    fn call_elsewhere(&mut self, name: &str, arguments: Vec<Value>) -> Flow<Value> {
        let is_struct = matches!(self.items.get(name), Some((_, Definition::Struct(_))));
        if is_struct || ["Some", "Ok", "Err"].contains(&name) {
            let numbered = (0..).map(|position: u8| position.to_string());
            return self.construct(name, numbered.zip(arguments).collect());
        }
        match (self.outside)(self, name, &arguments) {
            Some(result) => Ok(result),
            None => super::library::function(name, &arguments),
        }
    }

    pub(super) fn apply(&mut self, function: &Value, arguments: Vec<Value>) -> Flow<Value> {
        match function {
            Value::Function(name) => self.call(name, arguments),
            Value::Closure(closure, scope) => {
                let mut scope = scope.clone();
                for (parameter, argument) in closure.inputs.iter().zip(arguments) {
                    self.bind(parameter, argument, &mut scope)?;
                }
                returned(self.evaluate(&closure.body, &scope))
            }
            other => unmodelled(format!("calling {other:?}")),
        }
    }

    /// Calls a method of the value at `receiver`.
    pub fn method(&mut self, receiver: &Place, name: &str, arguments: Vec<Value>) -> Flow<Value> {
        let value = self.read(receiver)?;
        if let Value::Record(owner, _) = &value {
            let name = format!("{owner}::{name}");
            let reference = Value::Reference(receiver.clone());
            if let Some((_, Definition::Function(signature, _))) = self.items.get(&name) {
                let borrows = signature
                    .receiver()
                    .is_some_and(|it| it.reference.is_some());
                let first = if borrows { reference } else { value };
                return self.call(&name, [vec![first], arguments].concat());
            }
            if let Some(result) = (self.outside)(self, &name, &[reference]) {
                return Ok(result);
            }
        }
        self.library_method(receiver, name, &arguments)
    }

    /// Makes a record. The fields of a struct give their types to the literals in them.
    pub(super) fn construct(&self, name: &str, mut fields: BTreeMap<String, Value>) -> Flow<Value> {
        if let Some((_, Definition::Struct(declared))) = self.items.get(name) {
            for (field, member) in declared.fields.iter().zip(declared.fields.members()) {
                let value = fields.get_mut(&text(&member)).expect("rustc checks this");
                *value = match (&field.ty, &*value) {
                    (Type::Array(array), Value::List(items)) => array_of(&array.elem, items)?,
                    _ => typed(&field.ty, value.clone())?,
                };
            }
        }
        Ok(Value::Record(name.to_owned(), fields))
    }
}

fn array_of(element: &Type, items: &[Value]) -> Flow<Value> {
    match items {
        [first, ..] if text(element) == "u64" && items.iter().all(|item| item == first) => {
            let constant = "(as const (Array (_ BitVec 64) (_ BitVec 64)))";
            let term = format!("({constant} {})", sized(64, first)?);
            Ok(Value::Table(items.len() as u64, term))
        }
        _ => {
            let items = items.iter().map(|item| typed(element, item.clone()));
            Ok(Value::List(items.collect::<Flow<_>>()?))
        }
    }
}

fn returned(body: Flow<Value>) -> Flow<Value> {
    match body {
        Err(Stop::Return(value)) => Ok(value),
        other => other,
    }
}
