//! From concretised Owl to interaction trees.

use std::collections::BTreeMap;

use super::*;
use crate::concrete::ir::{self, Block, Crypto, End, Op, Program, Routine, Secrecy, Type, Var};
use crate::diagnostic::{Result, Span, refuse};
use crate::settings::{KEY_LENGTH, Mac, Primitive, Settings};

/// A nameless value up to this size is written where it is used, as the source wrote it.
const LARGEST_INLINED: usize = 32;

pub(crate) fn compile<'a>(program: &'a Program, settings: &Settings) -> Result<Specification<'a>> {
    let mut specification = Specification::new();
    for routine in &program.routines {
        let Some(body) = &routine.body else { continue };
        let mut compiler = Compiler {
            program,
            settings,
            routine,
            names: routine.variables.iter().map(|it| it.name.clone()).collect(),
            inlined: BTreeMap::new(),
            steps: Vec::new(),
            span: routine.span,
        };
        let tree = compiler.block(body)?;
        let names = compiler.names;
        specification.insert(
            &routine.name,
            Definition {
                routine,
                names,
                tree,
            },
        );
    }
    Ok(specification)
}

struct Compiler<'a> {
    program: &'a Program,
    settings: &'a Settings,
    routine: &'a Routine,
    names: Vec<Option<String>>,
    inlined: BTreeMap<Var, Expr>,
    /// Of the block being compiled.
    steps: Vec<(Var, Tree)>,
    span: Span,
}

impl Compiler<'_> {
    fn block(&mut self, block: &Block) -> Result<Tree> {
        let outer = std::mem::take(&mut self.steps);
        for statement in &block.statements {
            self.span = statement.span;
            match self.operation(&statement.op)? {
                Node::Ret(value)
                    if !self.branches(&statement.op)
                        && self.is_inlined(statement.target, &value) =>
                {
                    self.inlined.insert(statement.target, value);
                }
                node => {
                    if let Node::Output(_) | Node::Increment(_) = node {
                        self.inlined.insert(statement.target, Expr::Unit);
                    }
                    self.steps.push((
                        statement.target,
                        Tree {
                            node,
                            span: statement.span,
                        },
                    ));
                }
            }
        }
        self.span = block.span;
        let end = Tree {
            node: self.end(&block.end)?,
            span: block.span,
        };
        let steps = std::mem::replace(&mut self.steps, outer);
        Ok(Tree {
            node: Node::Bind(steps, Box::new(end)),
            span: block.span,
        })
    }

    fn end(&mut self, end: &End) -> Result<Node> {
        Ok(match end {
            End::Return(value) => Node::Ret(self.get(*value)),
            End::If {
                condition,
                then,
                otherwise,
            } => Node::If(
                self.get(*condition),
                Box::new(self.block(then)?),
                Box::new(self.block(otherwise)?),
            ),
            End::Case { value, arms } => {
                let value = self.get(*value);
                let arms = arms.iter().map(|arm| {
                    let tree = self.block(&arm.body)?;
                    Ok(Arm {
                        variant: arm.variant.clone(),
                        payload: arm.payload,
                        tree,
                    })
                });
                Node::Case(value, arms.collect::<Result<_>>()?)
            }
            End::Unpack {
                value,
                fields,
                then,
            } => Node::Unpack(
                self.get(*value),
                fields.clone(),
                Box::new(self.block(then)?),
            ),
            End::Parse {
                bytes,
                format,
                fields,
                then,
                otherwise,
            } => {
                let layout = self.program.layout(self.fields(format)?).into_iter();
                let parts = layout.zip(fields.iter().copied().map(Some)).collect();
                let only = Alternative {
                    name: format.clone(),
                    parts,
                    tree: self.block(then)?,
                };
                self.parse(*bytes, vec![only], otherwise.as_deref())?
            }
            End::ParseEnum {
                bytes,
                format,
                arms,
                otherwise,
            } => {
                let mut alternatives = Vec::new();
                for arm in arms {
                    let (tag, payload) = self.variant(format, &arm.variant)?;
                    let mut parts = vec![(Part::Constant(vec![tag]), None)];
                    parts.extend(payload.map(|ty| (self.program.part(&ty), arm.payload)));
                    let (name, tree) = (arm.variant.clone(), self.block(&arm.body)?);
                    alternatives.push(Alternative { name, parts, tree });
                }
                self.parse(*bytes, alternatives, otherwise.as_deref())?
            }
        })
    }

    fn parse(
        &mut self,
        bytes: Var,
        alternatives: Vec<Alternative>,
        otherwise: Option<&Block>,
    ) -> Result<Node> {
        let otherwise = match otherwise {
            Some(block) => Box::new(self.block(block)?),
            None => self.tree(Node::Halt(Fault::Malformed)),
        };
        let (bytes, declassify) = (self.get(bytes), self.is_secret(bytes));
        Ok(Node::Parse {
            bytes,
            declassify,
            alternatives,
            otherwise,
        })
    }

    fn operation(&mut self, op: &Op) -> Result<Node> {
        let boxed = |var: &Var| Box::new(self.get(*var));
        Ok(match op {
            Op::Unit => Node::Ret(Expr::Unit),
            Op::Bool(value) => Node::Ret(Expr::Bool(*value)),
            Op::Int(value) => Node::Ret(Expr::Int(*value)),
            Op::Bytes(value) => Node::Ret(Expr::Bytes(value.clone())),
            Op::Block(block) => self.block(block)?.node,
            Op::Call(name, arguments) => Node::Call(name.clone(), self.all(arguments)),
            Op::Struct(name, values) => {
                let fields = self.fields(name)?.iter().zip(values);
                let fields = fields.map(|(field, value)| self.fit(*value, &field.ty));
                Node::Ret(Expr::Struct(name.clone(), fields.collect()))
            }
            Op::Variant(owner, name, payload) => {
                let (tag, ty) = self.variant(owner, name)?;
                let payload = payload
                    .zip(ty)
                    .map(|(value, ty)| Box::new(self.fit(value, &ty)));
                Node::Ret(Expr::Variant(name.clone(), Some(tag), payload))
            }
            Op::Some(value) => Node::Ret(option(Some(self.get(*value)))),
            Op::None => Node::Ret(option(None)),
            Op::IsVariant(name, value) => Node::Ret(Expr::IsVariant(name.clone(), boxed(value))),
            Op::Serialize(value) => Node::Ret(Expr::Serialize(boxed(value))),
            Op::Input => Node::Input,
            Op::Output(message) => Node::Output(self.get(*message)),
            Op::Sample(name) => match self.program.name(name) {
                Some(name) => Node::Sample(name.length),
                None => return self.meaningless("the name is not declared"),
            },
            Op::Get(name) => Node::Ret(Expr::Name(name.clone())),
            Op::GetPublic(name) => Node::Ret(Expr::PublicKey(name.clone())),
            Op::Declassify(value) => self.declassify(Function::Identity, &[*value]),
            Op::GetCounter(name) => Node::Counter(name.clone()),
            Op::IncrementCounter(name) => Node::Increment(name.clone()),
            Op::Concat(left, right) => self.pure(Function::Concat, &[*left, *right]),
            Op::Xor(left, right) => self.pure(Function::Xor, &[*left, *right]),
            Op::Length(value) => self.pure(Function::Length, &[*value]),
            Op::Equal(left, right) if self.is_secret(*left) || self.is_secret(*right) => {
                self.declassify(Function::Equal, &[*left, *right])
            }
            Op::Equal(left, right) => self.pure(Function::Equal, &[*left, *right]),
            Op::Not(value) => self.pure(Function::Not, &[*value]),
            Op::And(left, right) => self.pure(Function::And, &[*left, *right]),
            Op::Add(left, right) => self.pure(Function::Add, &[*left, *right]),
            Op::Multiply(left, right) => self.pure(Function::Multiply, &[*left, *right]),
            Op::Operator(operator, operands) => self.pure(Function::Operator(*operator), operands),
            Op::Crypto(crypto) => self.crypto(crypto),
        })
    }

    fn crypto(&mut self, crypto: &Crypto) -> Node {
        let (hash, mac) = (self.settings.algorithms.hash, self.settings.algorithms.mac);
        let mac_hash = (mac == Mac::Hmac128).then_some(hash);
        let (cipher, extended) = (self.settings.algorithms.cipher, Cipher::XChaCha20Poly1305);
        match *crypto {
            Crypto::Hash(message) => self.pure(Function::Hash(hash), &[message]),
            Crypto::Function(primitive, ref operands) => match primitive {
                Primitive::Hmac => self.pure(Function::Hmac(hash), operands),
                Primitive::ExtendedSeal => self.declassify(Function::Seal(extended), operands),
                Primitive::ExtendedOpen => self.open(extended, operands),
            },
            Crypto::IsGroupElement(point) => self.pure(Function::IsGroupElement, &[point]),
            Crypto::DhPublic(secret) => self.declassify(Function::DhPublic, &[secret]),
            Crypto::DhCombine { public, secret } => {
                if self.is_secret(public) {
                    self.step(
                        "usable",
                        self.declassify(Function::IsGroupElement, &[public]),
                    );
                }
                self.pure(Function::DhShared, &[public, secret])
            }
            Crypto::Kdf {
                salt,
                ikm,
                info,
                ref lengths,
                index,
                expands,
            } => {
                let sum = |count| {
                    lengths
                        .iter()
                        .take(count)
                        .fold(0, |sum, n| n.saturating_add(sum))
                };
                let (function, mut operands) = if expands {
                    (Function::Expand(hash), self.all(&[salt, info]))
                } else {
                    (Function::Kdf(hash), self.all(&[salt, ikm, info]))
                };
                operands.push(Expr::Int(sum(lengths.len())));
                let whole = Expr::Apply(function, operands);
                let range = [sum(index), sum(index + 1) - sum(index)].map(Expr::Int);
                Node::Ret(Expr::Apply(
                    Function::Slice,
                    [whole].into_iter().chain(range).collect(),
                ))
            }
            Crypto::Seal {
                ref counter,
                mask,
                key,
                plaintext,
                aad,
            } => {
                let (counter, key) = (counter.clone(), self.get(key));
                let mut nonce = self.step(
                    "nonce",
                    Node::Nonce {
                        counter,
                        key: key.clone(),
                    },
                );
                if let Some(mask) = mask {
                    let length = self.settings.algorithms.counter.length();
                    let mask = self.fit(mask, &Type::Bytes(Secrecy::Secret, Some(length)));
                    nonce = Expr::Apply(Function::Xor, vec![nonce, mask]);
                }
                let operands = vec![key, nonce, self.get(plaintext), self.get(aad)];
                Node::Declassify(Function::Seal(cipher), operands)
            }
            Crypto::Open {
                key,
                ciphertext,
                aad,
                nonce,
            } => self.open(cipher, &[key, nonce, ciphertext, aad]),
            Crypto::Encrypt { key, plaintext } => {
                let key = self.fit(key, &Type::Bytes(Secrecy::Secret, Some(KEY_LENGTH)));
                let key = self.step("key", Node::Ret(key));
                self.encrypt(Scheme::SharedKey, key, plaintext)
            }
            Crypto::PublicEncrypt { key, plaintext } => {
                self.encrypt(Scheme::PublicKey, self.get(key), plaintext)
            }
            Crypto::Decrypt { key, ciphertext } => {
                self.decrypt(Scheme::SharedKey, &[key, ciphertext])
            }
            Crypto::PublicDecrypt { key, ciphertext } => {
                self.decrypt(Scheme::PublicKey, &[key, ciphertext])
            }
            Crypto::Mac { key, message } if self.is_secret(message) => {
                self.pure(Function::Mac(mac, mac_hash), &[key, message])
            }
            Crypto::Mac { key, message } => {
                self.declassify(Function::Mac(mac, mac_hash), &[key, message])
            }
            Crypto::MacVerify { key, message, tag } => self.checked(
                Function::MacHolds(mac, mac_hash),
                &[key, message, tag],
                self.get(message),
            ),
            Crypto::Sign { key, message } if self.is_secret(message) => {
                self.pure(Function::Sign, &[key, message])
            }
            Crypto::Sign { key, message } => self.declassify(Function::Sign, &[key, message]),
            Crypto::Verify {
                key,
                message,
                signature,
            } => self.checked(
                Function::SignatureHolds,
                &[key, message, signature],
                self.get(message),
            ),
        }
    }

    fn open(&mut self, cipher: Cipher, operands: &[Var]) -> Node {
        let plaintext = Expr::Apply(Function::Opened(cipher), self.all(operands));
        self.checked(Function::Opens(cipher), operands, plaintext)
    }

    fn encrypt(&mut self, scheme: Scheme, key: Expr, plaintext: Var) -> Node {
        let coins = self.step("coins", Node::Sample(scheme.coins()));
        Node::Declassify(
            Function::Encrypt(scheme),
            vec![key, self.get(plaintext), coins],
        )
    }

    fn decrypt(&mut self, scheme: Scheme, operands: &[Var]) -> Node {
        let plaintext = Expr::Apply(Function::Decrypted(scheme), self.all(operands));
        self.checked(Function::Decrypts(scheme), operands, plaintext)
    }

    /// An option of `value`. Only whether the check holds becomes public.
    fn checked(&mut self, check: Function, operands: &[Var], value: Expr) -> Node {
        let holds = self.step("holds", self.declassify(check, operands));
        let [some, none] = [Some(value), None].map(|value| self.tree(Node::Ret(option(value))));
        Node::If(holds, some, none)
    }

    /// Runs `node` before the operation at hand, and gives its value.
    fn step(&mut self, name: &str, node: Node) -> Expr {
        let var = Var(self.names.len());
        self.names.push(Some(format!("%{name}")));
        self.steps.push((var, *self.tree(node)));
        Expr::Var(var)
    }

    fn pure(&self, function: Function, operands: &[Var]) -> Node {
        Node::Ret(Expr::Apply(function, self.all(operands)))
    }

    fn declassify(&self, function: Function, operands: &[Var]) -> Node {
        Node::Declassify(function, self.all(operands))
    }

    fn tree(&self, node: Node) -> Box<Tree> {
        Box::new(Tree {
            node,
            span: self.span,
        })
    }

    fn get(&self, var: Var) -> Expr {
        self.inlined.get(&var).cloned().unwrap_or(Expr::Var(var))
    }

    fn all(&self, vars: &[Var]) -> Vec<Expr> {
        vars.iter().map(|var| self.get(*var)).collect()
    }

    fn fit(&self, var: Var, ty: &Type) -> Expr {
        match (self.get(var), ty) {
            (Expr::Bytes(bytes), Type::Bytes(_, Some(n))) if bytes.len() == *n => {
                Expr::Bytes(bytes)
            }
            (value, Type::Bytes(_, Some(_)) | Type::Option(_)) => {
                Expr::Fit(Box::new(value), ty.clone())
            }
            (value, _) => value,
        }
    }

    fn is_secret(&self, var: Var) -> bool {
        self.program.secrecy(&self.routine.variable(var).ty) == Secrecy::Secret
    }

    /// Whether the result depends on a variant. Paths meet after such a step, so it stays one.
    fn branches(&self, op: &Op) -> bool {
        let mut pending = match op {
            Op::IsVariant(..) => return true,
            Op::Serialize(value) => vec![&self.routine.variable(*value).ty],
            _ => Vec::new(),
        };
        while let Some(ty) = pending.pop() {
            if let Type::Enum(_) = ty {
                return true;
            }
            pending.extend(self.program.parts(ty));
        }
        false
    }

    fn is_inlined(&self, target: Var, value: &Expr) -> bool {
        self.names[target.0].is_none()
            && self.routine.variable(target).purpose.is_none()
            && total_size(value).is_some_and(|size| size <= LARGEST_INLINED)
    }

    fn fields(&self, name: &str) -> Result<&[ir::Field]> {
        match self.program.structure(name) {
            Some(item) => Ok(&item.fields),
            None => self.meaningless("the struct is not declared"),
        }
    }

    /// The tag of a variant, and the type of its payload.
    fn variant(&self, owner: &str, name: &str) -> Result<(u8, Option<Type>)> {
        let variants = self
            .program
            .enumeration(owner)
            .into_iter()
            .flat_map(|item| &item.variants);
        match (1..=u8::MAX)
            .zip(variants)
            .find(|(_, variant)| variant.name == name)
        {
            Some((tag, variant)) => Ok((tag, variant.payload.clone())),
            None => self.meaningless("an enum has at most 255 variants"),
        }
    }

    fn meaningless<T>(&self, rule: &str) -> Result<T> {
        refuse(self.span, "this has no specification", rule)
    }
}

fn option(value: Option<Expr>) -> Expr {
    let name = if value.is_some() { "Some" } else { "None" };
    Expr::Variant(name.to_owned(), None, value.map(Box::new))
}

/// The size of an expression that cannot halt, and so may be evaluated later or never.
fn total_size(value: &Expr) -> Option<usize> {
    let parts: Vec<&Expr> = match value {
        Expr::Fit(..) | Expr::Apply(Function::DhShared | Function::Mac(..) | Function::Sign, _) => {
            return None;
        }
        Expr::Apply(Function::Operator(operator), _) if operator.may_halt() => return None,
        Expr::Apply(_, parts) | Expr::Struct(_, parts) => parts.iter().collect(),
        Expr::Variant(_, _, Some(part)) | Expr::IsVariant(_, part) | Expr::Serialize(part) => {
            vec![part]
        }
        _ => Vec::new(),
    };
    parts
        .into_iter()
        .try_fold(1, |sum, part| Some(sum + total_size(part)?))
}
