//! Interaction trees as text, for a person to compare with the source.

use std::fmt::Write;

use super::*;
use crate::concrete::ir::{Type, Var};
use crate::diagnostic::{Sources, Span};

/// The trees in source order. The margin has the source line of each step.
pub(crate) fn print(specification: &Specification<'_>, files: &Sources) -> String {
    let mut definitions: Vec<_> = specification.values().collect();
    definitions.sort_by_key(|definition| definition.routine.span);
    let mut text = String::new();
    for Definition {
        routine,
        names,
        tree,
    } in definitions
    {
        let mut printer = Printer {
            names,
            text: &mut text,
        };
        let (place, parameters) = (files.place(routine.span), printer.vars(&routine.parameters));
        let (name, locality) = (&routine.name, &routine.locality);
        let _ = writeln!(
            printer.text,
            "// {place}\ndef {name}({parameters}) @ {locality} ="
        );
        printer.tree(tree, 1, "");
        text.push('\n');
    }
    text
}

struct Printer<'a> {
    names: &'a [Option<String>],
    text: &'a mut String,
}

impl Printer<'_> {
    /// Prints `tree`, whose first line starts with `lead`.
    fn tree(&mut self, tree: &Tree, depth: usize, lead: &str) {
        let span = tree.span;
        let head = match &tree.node {
            Node::Ret(value) => format!("Ret {}", self.expr(value)),
            Node::Input => "Input".to_owned(),
            Node::Output(message) => format!("Output {}", self.expr(message)),
            Node::Sample(length) => format!("Sample {length}"),
            Node::Declassify(function, operands) => {
                format!("Declassify {}", self.apply(*function, operands))
            }
            Node::Call(name, arguments) => format!("call {name}({})", self.list(arguments)),
            Node::Counter(name) => format!("counter {name}"),
            Node::Increment(name) => format!("increment {name}"),
            Node::Nonce { counter, key } => format!("next {counter} for {}", self.expr(key)),
            Node::Halt(fault) => format!("halt {fault:?}"),
            Node::Bind(steps, last) if steps.is_empty() => return self.tree(last, depth, lead),
            Node::Bind(steps, last) => {
                if !lead.is_empty() {
                    self.line(steps[0].1.span, depth, lead.trim_end());
                }
                let depth = depth + usize::from(!lead.is_empty());
                for (var, step) in steps {
                    let is_statement = matches!(step.node, Node::Output(_) | Node::Increment(_));
                    let lead = format!("{} <- ", self.var(*var));
                    self.tree(step, depth, if is_statement { "" } else { &lead });
                }
                return self.tree(last, depth, "");
            }
            Node::If(condition, ..) => format!("if {}", self.expr(condition)),
            Node::Case(value, _) => format!("case {}", self.expr(value)),
            Node::Unpack(value, fields, _) => {
                format!("unpack {} as ({})", self.expr(value), self.vars(fields))
            }
            Node::Parse {
                bytes, declassify, ..
            } => {
                let permission = if *declassify { "Declassify " } else { "" };
                format!("{permission}parse {}", self.expr(bytes))
            }
        };
        self.line(span, depth, &format!("{lead}{head}"));
        self.branches(&tree.node, depth + usize::from(!lead.is_empty()));
    }

    fn branches(&mut self, node: &Node, depth: usize) {
        match node {
            Node::If(_, then, otherwise) => {
                self.tree(then, depth, "then ");
                self.tree(otherwise, depth, "else ");
            }
            Node::Case(_, arms) => {
                for Arm {
                    variant,
                    payload,
                    tree,
                } in arms
                {
                    let payload = payload.map(|var| format!(" {}", self.var(var)));
                    self.tree(
                        tree,
                        depth,
                        &format!("| {variant}{} => ", payload.unwrap_or_default()),
                    );
                }
            }
            Node::Unpack(_, _, then) => self.tree(then, depth, ""),
            Node::Parse {
                alternatives,
                otherwise,
                ..
            } => {
                for Alternative { name, parts, tree } in alternatives {
                    let parts: Vec<_> = parts
                        .iter()
                        .map(|(part, var)| self.part(part, *var))
                        .collect();
                    self.tree(tree, depth, &format!("| {name}({}) => ", parts.join(", ")));
                }
                self.tree(otherwise, depth, "| otherwise => ");
            }
            _ => {}
        }
    }

    fn part(&self, part: &Part, var: Option<Var>) -> String {
        let name = var.map_or_else(|| "_".to_owned(), |var| self.var(var));
        match part {
            Part::Constant(bytes) => format!("{name} = {}", literal(bytes)),
            Part::Fixed(length) => format!("{name}|{length}|"),
            Part::Rest => format!("{name}.."),
            Part::Counted(at) | Part::Prefixed(at) => format!("{name}|part {}|", at + 1),
            Part::Varint => format!("{name}|varint|"),
            Part::Padding => format!("{name}|zeros|"),
        }
    }

    fn line(&mut self, span: Span, depth: usize, text: &str) {
        let _ = writeln!(self.text, "{:4}{}{text}", span.line, "  ".repeat(depth));
    }

    fn expr(&self, value: &Expr) -> String {
        match value {
            Expr::Var(var) => self.var(*var),
            Expr::Unit => "()".to_owned(),
            Expr::Bool(value) => value.to_string(),
            Expr::Int(value) => value.to_string(),
            Expr::Bytes(bytes) => literal(bytes),
            Expr::Name(name) => format!("get({name})"),
            Expr::PublicKey(name) => format!("get_public({name})"),
            Expr::Apply(function, operands) => self.apply(*function, operands),
            Expr::Struct(name, fields) => format!("{name}({})", self.list(fields)),
            Expr::Variant(name, _, None) => name.clone(),
            Expr::Variant(name, _, Some(payload)) => format!("{name}({})", self.expr(payload)),
            Expr::IsVariant(name, value) => format!("{name}?({})", self.expr(value)),
            Expr::Serialize(value) => format!("serialize({})", self.expr(value)),
            Expr::Fit(value, Type::Bytes(_, Some(length))) => {
                format!("{}|{length}|", self.expr(value))
            }
            Expr::Fit(value, _) => format!("fit({})", self.expr(value)),
        }
    }

    fn apply(&self, function: Function, operands: &[Expr]) -> String {
        match (function, operands) {
            (Function::Identity, [value]) => self.expr(value),
            (Function::Concat, [left, right]) => {
                format!("{} ++ {}", self.expr(left), self.expr(right))
            }
            _ => format!("{function}({})", self.list(operands)),
        }
    }

    fn list(&self, values: &[Expr]) -> String {
        values
            .iter()
            .map(|value| self.expr(value))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn vars(&self, vars: &[Var]) -> String {
        vars.iter()
            .map(|var| self.var(*var))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn var(&self, var: Var) -> String {
        self.names[var.0]
            .clone()
            .unwrap_or_else(|| format!("%{}", var.0))
    }
}

/// As Owl writes bytes.
pub(crate) fn literal(bytes: &[u8]) -> String {
    match std::str::from_utf8(bytes) {
        Ok(text) if text.len() > 3 && bytes.iter().all(|byte| matches!(byte, b' '..=b'~')) => {
            format!("{text:?}")
        }
        _ => bytes.iter().fold("0x".to_owned(), |mut text, byte| {
            let _ = write!(text, "{byte:02x}");
            text
        }),
    }
}

impl std::fmt::Display for Function {
    /// The algorithm goes in angle brackets, since the operands follow in round ones.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Self::Operator(operator) = self {
            return formatter.write_str(operator.name());
        }
        let name = format!("{self:?}")
            .replace(", None", "")
            .replace("Some(", "")
            .replace("))", ")");
        formatter.write_str(&name.replace('(', "<").replace(')', ">"))
    }
}
