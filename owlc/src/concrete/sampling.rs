//! Decides which names are sampled, and where. The caller supplies all others.
//!
//! Each call gives a sampled name a new value, so the call must be a new run: nothing
//! that it is given may speak of the name's session. `check` proves the outcome.

use std::collections::{BTreeSet, HashMap};

use super::Uses;
use super::instances::{HOST, NAME};
use super::ir::{self, Routine};
use crate::resolve::Items;
use crate::settings::Settings;
use crate::syntax::ast::{self, NameDefinition, TypeKind};

/// `routines` and `uses` are those of a trial run that sampled nothing.
pub(super) fn sampled_names(
    items: &Items<'_>,
    settings: &Settings,
    routines: &[Routine],
    uses: &HashMap<&str, Uses>,
) -> BTreeSet<String> {
    let callers = callers(routines);
    let mut users = HashMap::<_, Vec<_>>::new();
    for (&routine, uses) in uses {
        for name in uses.secret.union(&uses.public) {
            users.entry(name).or_default().push(routine);
        }
    }
    let mut candidates = HashMap::new();
    for (name, users) in users {
        if let [user] = users[..]
            && uses[user].secret.contains(name)
            && has_one_holder(items.names[name.as_str()])
            && (!uses[user].public.contains(name)
                || is_for_encryption(items, items.names[name.as_str()]))
            && let Some(root) = only_way_to(user, &callers, settings)
        {
            candidates.insert(name.as_str(), root);
        }
    }
    // A name that the caller supplies ties down its session, and so the other names of that.
    loop {
        let is_tied = |(name, root): (&&str, &&str)| {
            let instances = &uses[root].instances;
            let mut old = given_indices(items.defs[root]);
            for (kind, other, indices) in instances.iter() {
                if kind == NAME && !candidates.contains_key(other) {
                    old.extend(indices.iter().map(String::as_str));
                } else if kind == HOST {
                    let host = items.defs[other];
                    let answered = indices_in(&host.result);
                    let pairs = host.head.indices.iter().zip(indices);
                    let pairs = pairs.filter(|(own, _)| answered.contains(own.text.as_str()));
                    old.extend(pairs.map(|(_, given)| given.as_str()));
                }
            }
            let sessions = items.names[name].head.indices.sessions.len();
            let mut own = instances.iter().filter(|it| (it.0, it.1) == (NAME, *name));
            own.all(|(.., indices)| indices[..sessions].iter().all(|it| old.contains(&**it)))
        };
        match candidates.iter().find(|&candidate| is_tied(candidate)) {
            Some((&name, _)) => candidates.remove(name),
            None => return candidates.into_keys().map(str::to_owned).collect(),
        };
    }
}

/// For each routine, the routine around each call of it.
fn callers(routines: &[Routine]) -> HashMap<&str, Vec<&str>> {
    let mut callers = HashMap::<_, Vec<_>>::new();
    for routine in routines {
        for op in routine.body.iter().flat_map(ir::Block::operations) {
            if let ir::Op::Call(callee, _) = op {
                callers
                    .entry(callee.as_str())
                    .or_default()
                    .push(routine.name.as_str());
            }
        }
    }
    callers
}

/// The exported routine from which there is just one way to reach `name`. With two,
/// one run could sample the same name twice and get two values for it.
fn only_way_to<'a>(
    mut name: &'a str,
    callers: &HashMap<&str, Vec<&'a str>>,
    settings: &Settings,
) -> Option<&'a str> {
    for _ in 0..=callers.len() {
        match callers.get(name).map(Vec::as_slice) {
            None => return Some(name),
            Some(&[caller]) if !settings.package.export.iter().any(|listed| listed == name) => {
                name = caller
            }
            Some(_) => break,
        }
    }
    None
}

/// Generated code can compute the public key of such a name, but not that of a `sigkey`.
fn is_for_encryption<'a>(items: &Items<'a>, name: &'a ast::NameDeclaration) -> bool {
    matches!(&name.definition, NameDefinition::Base { ty, .. }
        if matches!(items.name_kind(ty), ast::NameTypeKind::PkeKey(_)))
}

fn has_one_holder(name: &ast::NameDeclaration) -> bool {
    matches!(&name.definition, NameDefinition::Base { localities, .. } if localities.len() == 1)
}

/// The indices that a routine's parameters and its `requires` speak of.
fn given_indices(def: &ast::Def) -> BTreeSet<&str> {
    let mut found = Mentions::default();
    def.parameters.iter().for_each(|it| found.ty(&it.ty));
    def.requires.iter().for_each(|it| found.prop(it));
    found.0
}

fn indices_in(ty: &ast::Type) -> BTreeSet<&str> {
    let mut found = Mentions::default();
    found.ty(ty);
    found.0
}

#[derive(Default)]
struct Mentions<'a>(BTreeSet<&'a str>);

impl<'a> Mentions<'a> {
    fn indices(&mut self, indices: impl IntoIterator<Item = &'a ast::Ident>) {
        self.0
            .extend(indices.into_iter().map(|it| it.text.as_str()));
    }

    fn atoms(&mut self, atoms: impl IntoIterator<Item = &'a ast::Atom>) {
        use ast::AtomKind::*;
        for atom in atoms {
            match &*atom.kind {
                Variable(_) | Bytes(_) | Integer(_) | Length(_) => {}
                Apply(_, parameters, arguments) => {
                    self.parameters(parameters);
                    self.atoms(arguments);
                }
                Get(name) | GetEncryptKey(name) | GetVerifyKey(name) => self.name(name),
                GhostKdf(_, inputs) => self.atoms(inputs),
            }
        }
    }

    fn parameters(&mut self, parameters: &'a [ast::Parameter]) {
        self.indices(parameters.iter().filter_map(ast::Parameter::index));
        self.atoms(parameters.iter().filter_map(ast::Parameter::value));
    }

    fn name(&mut self, name: &'a ast::Name) {
        match &*name.kind {
            ast::NameKind::Declared(used, arguments) => {
                self.indices(used.indices.iter());
                self.atoms(arguments);
            }
            ast::NameKind::Derived(_, ty, inputs) => {
                if let ast::NameTypeKind::Apply(used, arguments) = &*ty.kind {
                    self.indices(used.indices.iter());
                    self.atoms(arguments);
                }
                self.atoms(inputs);
            }
        }
    }

    fn ty(&mut self, ty: &'a ast::Type) {
        use TypeKind::*;
        match &*ty.kind {
            // A label bounds what data may depend on, and says nothing of its value.
            Unit | Ghost | Const(_) | Bool(_) | Data { .. } => {}
            Sized { length, .. } => self.atoms([length]),
            Option(inner) | Exists(_, inner) => self.ty(inner),
            Name(name) | VerifyKey(name) | DhPublic(name) | EncryptKey(name) => self.name(name),
            SharedSecret(a, b) => [a, b].into_iter().for_each(|name| self.name(name)),
            Refined(_, base, refinement) => {
                self.ty(base);
                self.prop(refinement);
            }
            If(condition, then, otherwise) => {
                self.prop(condition);
                self.ty(then);
                self.ty(otherwise);
            }
            Declared(_, parameters) => self.parameters(parameters),
        }
    }

    fn label(&mut self, label: &'a ast::Label) {
        use ast::LabelKind::*;
        match &*label.kind {
            Static | Adversary | Top | OfType(_) => {}
            Name(name) => self.name(name),
            Join(a, b) => [a, b].into_iter().for_each(|label| self.label(label)),
            JoinAll(_, inner) => self.label(inner),
        }
    }

    fn prop(&mut self, prop: &'a ast::Prop) {
        use ast::PropKind::*;
        match &*prop.kind {
            Constant(_) => {}
            Not(inner) | Quantified(_, _, inner) => self.prop(inner),
            Binary(_, a, b) => [a, b].into_iter().for_each(|prop| self.prop(prop)),
            Equal(a, b) => self.atoms([a, b]),
            IndexEqual(a, b) => self.indices([a, b]),
            Flows(a, b) => [a, b].into_iter().for_each(|label| self.label(label)),
            Happened(used, arguments) => {
                self.indices(used.indices.iter());
                self.atoms(arguments);
            }
            Let(_, value, body) => {
                self.atoms([value]);
                self.prop(body);
            }
            Apply(_, indices, arguments) => {
                self.indices(indices);
                self.atoms(arguments);
            }
            Aad(name, value) | HonestPkEnc(name, value) => {
                self.name(name);
                self.atoms([value]);
            }
            InOdh(inputs) => self.atoms(inputs),
        }
    }
}
