//! The items of a crate. A kind of item that is not listed here is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::{Item, UseTree, Visibility};

use super::types::{Scope, Ty};
use super::{files, filter, nesting};
use crate::settings::Settings;
use crate::vendor::Files;
use crate::verify::refusal::{Place, Result};

const ROOT: &str = "lib";
const DERIVABLE: [&str; 5] = ["Clone", "Copy", "Debug", "PartialEq", "Eq"];
/// The one generic item. Its field is out of the caller's reach.
const OPAQUE: &str = "pub struct Opaque < T > (pub (crate) T) ;";

#[derive(Default)]
pub(in crate::verify) struct Crate {
    /// By module.
    pub scopes: BTreeMap<String, Scope>,
    /// By full path.
    pub functions: BTreeMap<String, Function>,
    /// By name, which is unique in the crate.
    pub types: BTreeMap<String, Declaration>,
    /// The methods of the trait `Host`.
    pub host: Vec<Function>,
}

pub(in crate::verify) struct Function {
    pub name: String,
    pub module: String,
    pub is_public: bool,
    /// Without `self`.
    pub parameters: Vec<(String, Ty)>,
    pub result: Ty,
    /// A method of a trait has none.
    pub body: Option<syn::Block>,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::verify) enum Kind {
    Struct,
    Enum,
}

pub(in crate::verify) struct Declaration {
    pub kind: Kind,
    /// Fields or variants. A variant without a payload has no type.
    pub members: Vec<(String, Option<Ty>)>,
    /// The members that a caller can read and write.
    pub open: BTreeSet<String>,
    pub derives: BTreeSet<String>,
    pub getters: Vec<Getter>,
    pub place: Place,
}

/// A method that does nothing but lend or copy a field.
pub(in crate::verify) struct Getter {
    pub name: String,
    pub field: String,
    /// Whether it implements `Counted`.
    pub is_counter: bool,
    pub place: Place,
}

impl Crate {
    pub(in crate::verify) fn load(
        texts: &Files,
        directory: &Path,
        settings: &Settings,
    ) -> Result<Self> {
        let mut sources = files::sources(texts, directory, settings)?;
        let place = |file: &str| files::place(&directory.join("src").join(file));
        let (mut this, mut modules, mut mentioned) = (Self::default(), Vec::new(), BTreeSet::new());
        let mut pending = vec![(ROOT.to_owned(), true)];
        while let Some((module, is_public)) = pending.pop() {
            let name = format!("{module}.rs");
            let place = place(&name);
            let Some(text) = sources.remove(&*name) else {
                return place.refuse("this module's file is missing, or declared twice");
            };
            nesting::check(text, &place)?;
            let file = syn::parse_file(text)
                .or_else(|error| place.at(error.span()).refuse(error.to_string()))?;
            mentioned.extend(filter::check(&file, &place)?);
            for item in file.items.iter().filter(|_| module == ROOT) {
                if let Item::Mod(item) = item {
                    pending.push((
                        item.ident.to_string(),
                        matches!(item.vis, Visibility::Public(_)),
                    ));
                }
            }
            this.scopes
                .insert(module.clone(), declare(&module, &file, place)?);
            modules.push((module, is_public, file));
        }
        if let Some(name) = sources.keys().next() {
            return place(name).refuse("this file is no module of the crate");
        }
        // The root comes first, so that the others can import what it imports.
        for (module, _, file) in &modules {
            for item in &file.items {
                if let Item::Use(item) = item {
                    let start = if item.leading_colon.is_some() {
                        vec![String::new()]
                    } else {
                        Vec::new()
                    };
                    this.import(module, start, &item.tree)?;
                }
            }
        }
        for (module, is_public, file) in modules {
            for item in file.items {
                this.define(&module, is_public, item, settings)?;
            }
        }
        match this
            .functions
            .values()
            .find(|it| !it.is_public && !mentioned.contains(&it.name))
        {
            Some(unused) => unused
                .place
                .refuse(format!("nothing calls `{}`", unused.name)),
            None => Ok(this),
        }
    }

    /// Only the runtime's items and the crate's own types and modules can be imported.
    fn import(&mut self, module: &str, mut words: Vec<String>, tree: &UseTree) -> Result<()> {
        let place = self.scopes[module].place.of(tree);
        let (last, alias) = match tree {
            UseTree::Path(path) => {
                words.push(path.ident.to_string());
                return self.import(module, words, &path.tree);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .try_for_each(|tree| self.import(module, words.clone(), tree));
            }
            UseTree::Name(name) => (name.ident.to_string(), name.ident.to_string()),
            UseTree::Rename(rename) => (rename.ident.to_string(), rename.rename.to_string()),
            UseTree::Glob(_) => return place.refuse("a glob import is not modelled"),
        };
        let is_renamed = last != alias;
        words.push(last);
        let within = |module: &str, name: &str| self.scopes.get(module)?.names.get(name).cloned();
        let full = match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["owl_runtime"] | ["owl_runtime", "self"] if is_renamed => Some("rt".to_owned()),
            _ if is_renamed => None,
            ["owl_runtime", name] if name.starts_with(char::is_uppercase) => {
                Some(format!("rt::{name}"))
            }
            ["crate", name] => within(ROOT, name),
            // Every module is a child of the root.
            ["super", name] if module != ROOT => within(ROOT, name),
            [inner, name] if module == ROOT => {
                within(inner, name).filter(|it| it.starts_with("own::"))
            }
            _ => None,
        };
        match (full, self.scopes.get_mut(module)) {
            (Some(full), Some(scope)) => scope.add(alias, full, &place),
            _ => place.refuse("this import is not modelled"),
        }
    }

    fn define(
        &mut self,
        module: &str,
        in_public: bool,
        item: Item,
        settings: &Settings,
    ) -> Result<()> {
        let scope = &self.scopes[module];
        let place = scope.place.of(&item);
        match item {
            Item::Use(_) => {}
            Item::Mod(item)
                if module == ROOT && item.content.is_none() && item.unsafety.is_none() => {}
            Item::Fn(item) => {
                let mut function = signature(scope, module, &item.sig, None)?;
                function.is_public = matches!(item.vis, Visibility::Public(_));
                if function.is_public && !in_public {
                    return place.refuse("a public function must be in a public module");
                }
                function.body = Some(*item.block);
                self.functions
                    .insert(scope.functions[&function.name].clone(), function);
            }
            Item::Struct(mut item) if item.ident == "Opaque" => {
                let derives = derives(&std::mem::take(&mut item.attrs), &place)?;
                // Without it here, rustc derives it for no type that holds an `Opaque`.
                if derives.contains("PartialEq") && !settings.package.comparable {
                    return place.refuse(
                        "the caller could compare secrets, and `crate.comparable` is not set",
                    );
                }
                if item.to_token_stream().to_string() != OPAQUE {
                    return place.refuse("`Opaque` must be `pub struct Opaque<T>(pub(crate) T);`");
                }
            }
            Item::Struct(item)
                if is_plain(&item.generics) && matches!(item.fields, syn::Fields::Named(_)) =>
            {
                let mut declaration =
                    Declaration::new(Kind::Struct, &item.attrs, scope.place.of(&item.ident))?;
                for field in &item.fields {
                    let name = field.ident.to_token_stream().to_string();
                    declaration
                        .open
                        .extend(matches!(field.vis, Visibility::Public(_)).then(|| name.clone()));
                    declaration
                        .members
                        .push((name, Some(scope.owned(&field.ty)?)));
                }
                self.add_type(&item.ident, declaration)?;
            }
            Item::Enum(item) if is_plain(&item.generics) => {
                let mut declaration =
                    Declaration::new(Kind::Enum, &item.attrs, scope.place.of(&item.ident))?;
                for variant in &item.variants {
                    let payload = match (&variant.fields, &variant.discriminant) {
                        (syn::Fields::Unit, None) => None,
                        (syn::Fields::Unnamed(it), None) if it.unnamed.len() == 1 => {
                            Some(scope.owned(&it.unnamed[0].ty)?)
                        }
                        _ => {
                            return scope
                                .place
                                .of(variant)
                                .refuse("this kind of variant is not modelled");
                        }
                    };
                    declaration.open.insert(variant.ident.to_string());
                    declaration
                        .members
                        .push((variant.ident.to_string(), payload));
                }
                self.add_type(&item.ident, declaration)?;
            }
            Item::Impl(item) if is_plain(&item.generics) && item.unsafety.is_none() => {
                let getters = getters(scope, module, &item)?;
                match scope.owned(&item.self_ty)? {
                    Ty::Own(name) if let Some(owner) = self.types.get_mut(&name) => {
                        owner.getters.extend(getters)
                    }
                    _ => return place.refuse("an `impl` must follow the struct that it is for"),
                }
            }
            Item::Trait(item)
                if item.ident == "Host"
                    && is_plain(&item.generics)
                    && item.supertraits.is_empty() =>
            {
                for member in &item.items {
                    match member {
                        syn::TraitItem::Fn(method) if method.default.is_none() => {
                            if let syn::ReturnType::Type(_, answer) = &method.sig.output {
                                scope.owned(answer)?;
                            }
                            self.host.push(signature(
                                scope,
                                module,
                                &method.sig,
                                Some("& mut self"),
                            )?);
                        }
                        _ => {
                            return scope
                                .place
                                .of(member)
                                .refuse("only methods without a body are modelled");
                        }
                    }
                }
            }
            _ => return place.refuse("this kind of item is not modelled"),
        }
        Ok(())
    }

    fn add_type(&mut self, name: &syn::Ident, declaration: Declaration) -> Result<()> {
        if name == "Host" || name == "Opaque" {
            return declaration
                .place
                .refuse(format!("the name `{name}` is taken"));
        }
        match self.types.insert(name.to_string(), declaration) {
            Some(other) => other
                .place
                .refuse(format!("there are two types named `{name}`")),
            None => Ok(()),
        }
    }
}

impl Scope {
    fn add(&mut self, name: String, full: String, place: &Place) -> Result<()> {
        // Imports of the runtime are read without a look at the scope.
        if name == "owl_runtime" || self.names.insert(name.clone(), full).is_some() {
            return place.refuse(format!("the name `{name}` is taken"));
        }
        Ok(())
    }
}

impl Declaration {
    fn new(kind: Kind, attributes: &[syn::Attribute], place: Place) -> Result<Self> {
        let derives = derives(attributes, &place)?;
        Ok(Self {
            kind,
            members: Vec::new(),
            open: BTreeSet::new(),
            derives,
            getters: Vec::new(),
            place,
        })
    }
}

/// The names that a file's own items bring into scope.
fn declare(module: &str, file: &syn::File, place: Place) -> Result<Scope> {
    let mut scope = Scope {
        place: place.clone(),
        ..Scope::default()
    };
    for item in &file.items {
        let (prefix, name) = match item {
            Item::Mod(item) => ("crate", &item.ident),
            Item::Struct(item) => ("own", &item.ident),
            Item::Enum(item) => ("own", &item.ident),
            Item::Trait(item) => ("own", &item.ident),
            Item::Fn(item) => {
                let name = item.sig.ident.to_string();
                let full = format!("crate::{module}::{name}");
                if name.starts_with(char::is_uppercase)
                    || scope.functions.insert(name, full).is_some()
                {
                    return place
                        .of(&item.sig)
                        .refuse("this name is taken, or looks like a constructor");
                }
                continue;
            }
            _ => continue,
        };
        scope.add(
            name.to_string(),
            format!("{prefix}::{name}"),
            &place.of(name),
        )?;
    }
    Ok(scope)
}

fn is_plain(generics: &syn::Generics) -> bool {
    generics.params.is_empty() && generics.where_clause.is_none()
}

fn derives(attributes: &[syn::Attribute], place: &Place) -> Result<BTreeSet<String>> {
    let mut derives = BTreeSet::new();
    for attribute in attributes.iter().filter(|it| it.path().is_ident("derive")) {
        match attribute.parse_args_with(Punctuated::<syn::Ident, syn::Token![,]>::parse_terminated)
        {
            Ok(names)
                if names
                    .iter()
                    .all(|name| DERIVABLE.iter().any(|it| name == it)) =>
            {
                derives.extend(names.iter().map(ToString::to_string));
            }
            _ => {
                return place
                    .of(attribute)
                    .refuse(format!("only {} may be derived", DERIVABLE.join(", ")));
            }
        }
    }
    Ok(derives)
}

/// `receiver` is the text of the `self` parameter that the function must have.
fn signature(
    scope: &Scope,
    module: &str,
    sig: &syn::Signature,
    receiver: Option<&str>,
) -> Result<Function> {
    let place = scope.place.of(&sig.ident);
    let found = sig.receiver().map(|it| it.to_token_stream().to_string());
    let is_qualified = sig.constness.is_some()
        || sig.asyncness.is_some()
        || sig.unsafety.is_some()
        || sig.abi.is_some();
    if is_qualified
        || !is_plain(&sig.generics)
        || sig.variadic.is_some()
        || found.as_deref() != receiver
    {
        return place.refuse("this kind of signature is not modelled");
    }
    let mut parameters = Vec::new();
    for input in &sig.inputs {
        let syn::FnArg::Typed(input) = input else {
            continue;
        };
        match super::run::binding(&input.pat) {
            Some(name) => parameters.push((name, scope.ty(&input.ty)?)),
            None => {
                return scope
                    .place
                    .of(input)
                    .refuse("a parameter must be a plain name");
            }
        }
    }
    let result = match &sig.output {
        syn::ReturnType::Default => Ty::Tuple(Vec::new()),
        syn::ReturnType::Type(_, ty) => scope.ty(ty)?,
    };
    let (name, module) = (sig.ident.to_string(), module.to_owned());
    Ok(Function {
        name,
        module,
        is_public: false,
        parameters,
        result,
        body: None,
        place,
    })
}

fn getters(scope: &Scope, module: &str, item: &syn::ItemImpl) -> Result<Vec<Getter>> {
    let is_counter = match &item.trait_ {
        None => false,
        Some((None, path, _)) if scope.resolve(path)?.0 == "rt::Counted" => true,
        Some(_) => {
            return scope
                .place
                .of(item)
                .refuse("only `Counted` may be implemented by hand");
        }
    };
    let getter = |member: &syn::ImplItem| {
        if let syn::ImplItem::Fn(method) = member
            && let Function {
                name,
                parameters,
                place,
                ..
            } = signature(scope, module, &method.sig, Some("& self"))?
            && parameters.is_empty()
            && let [syn::Stmt::Expr(body, None)] = &method.block.stmts[..]
            && let text = body.to_token_stream().to_string()
            && let Some(field) = text.trim_start_matches("& ").strip_prefix("self . ")
        {
            return Ok(Getter {
                name,
                field: field.to_owned(),
                is_counter,
                place,
            });
        }
        scope.place.of(member).refuse("only getters are modelled")
    };
    item.items.iter().map(getter).collect()
}
