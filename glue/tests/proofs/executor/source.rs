//! The source files, and the items that their names stand for.
//!
//! An item is known as `crate::Name` or `crate::Type::method`. That is exact because a name may
//! be defined once in a crate and not imported from a file that is not read, and nothing may
//! rename an item or compile it conditionally.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, ImplItem, Item, ItemConst, ItemStruct, Signature, Type, UseTree};

/// Each file that a proof may enter, from the workspace's root, with its crate.
const FILES: [(&str, &str); 6] = [
    ("glue/src/handshake.rs", "glue"),
    ("glue/src/lib.rs", "glue"),
    ("glue/src/replay.rs", "glue"),
    ("glue/src/timestamp.rs", "glue"),
    ("glue/src/transport.rs", "glue"),
    ("owlc/runtime/src/counter.rs", "runtime"),
];

/// Attributes that change nothing about what an item computes.
const HARMLESS: [&str; 6] = ["derive", "doc", "error", "expect", "forbid", "inline"];

/// The text of each of [`FILES`].
pub struct Source([String; FILES.len()]);

/// Where code stands, which decides what its names mean.
#[derive(Clone, Debug, PartialEq)]
pub struct Home {
    pub krate: &'static str,
    /// What `Self` means.
    pub owner: Option<String>,
}

pub enum Definition {
    Constant(ItemConst),
    Struct(ItemStruct),
    Function(Signature, Block),
}

#[derive(Default)]
pub struct Items(BTreeMap<String, (Home, Definition)>);

impl Source {
    pub fn load() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        Self(FILES.map(|(file, _)| fs::read_to_string(root.join(file)).unwrap()))
    }

    /// Replaces the first `old` in the file whose path ends with `file`.
    #[track_caller]
    pub fn replace(mut self, file: &str, old: &str, new: &str) -> Self {
        let position = FILES.iter().position(|(path, _)| path.ends_with(file));
        let text = &mut self.0[position.unwrap()];
        assert!(text.contains(old), "{file} no longer has `{old}`");
        *text = text.replacen(old, new, 1);
        self
    }

    pub fn items(&self) -> Result<Items, String> {
        let (mut items, mut imports) = (Items::default(), Vec::new());
        for ((path, krate), text) in FILES.iter().zip(&self.0) {
            let mut file = syn::parse_file(text).map_err(|error| format!("{path}: {error}"))?;
            file.items.retain(|item| !is_test_module(item));
            let mut screen = Screen::default();
            screen.visit_file(&file);
            if let Some(what) = screen.0 {
                return Err(format!("{what} in {path}"));
            }
            for item in file.items {
                if let Item::Use(it) = &item {
                    imports.extend(leaves(&it.tree, "").into_iter().map(|leaf| (krate, leaf)));
                }
                items.add(krate, item)?;
            }
        }
        for (krate, (module, name)) in imports {
            let file = format!("/{module}.rs");
            let is_read = module == "crate" || FILES.iter().any(|it| it.0.ends_with(&file));
            if !is_read && items.get(&format!("{krate}::{name}")).is_some() {
                return Err(format!("the import of another `{name}`"));
            }
        }
        Ok(items)
    }
}

impl Items {
    pub fn get(&self, name: &str) -> Option<&(Home, Definition)> {
        self.0.get(name)
    }

    fn add(&mut self, krate: &'static str, item: Item) -> Result<(), String> {
        let home = Home { krate, owner: None };
        match item {
            Item::Const(it) => self.define(home, it.ident.to_string(), Definition::Constant(it)),
            Item::Struct(it) => self.define(home, it.ident.to_string(), Definition::Struct(it)),
            Item::Fn(it) => {
                let name = it.sig.ident.to_string();
                self.define(home, name, Definition::Function(it.sig, *it.block))
            }
            Item::Impl(block) => {
                let Type::Path(owner) = &*block.self_ty else {
                    return Err(format!("an impl for `{}`", text(&block.self_ty)));
                };
                let implemented = block.trait_.as_ref().map(|(_, path, _)| text(path));
                // Any other trait could run code where the source shows no call, as `Drop` does.
                if let Some(name) = implemented.filter(|it| it != "Default" && it != "Iterator") {
                    return Err(format!("an impl of `{name}`"));
                }
                let owner = Some(format!("{krate}::{}", segments(&owner.path).join("::")));
                for member in block.items {
                    if let ImplItem::Fn(it) = member {
                        let (name, owner) = (it.sig.ident.to_string(), owner.clone());
                        let function = Definition::Function(it.sig, it.block);
                        self.define(Home { krate, owner }, name, function)?;
                    }
                }
                Ok(())
            }
            Item::Enum(_) | Item::Trait(_) | Item::Use(_) => Ok(()),
            Item::Mod(module) if module.content.is_none() => Ok(()),
            other => Err(format!("the item `{}`", text(&other))),
        }
    }

    fn define(&mut self, home: Home, name: String, definition: Definition) -> Result<(), String> {
        let name = format!("{}::{name}", home.owner.as_deref().unwrap_or(home.krate));
        match self.0.insert(name.clone(), (home, definition)) {
            Some(_) => Err(format!("a second definition of `{name}`")),
            None => Ok(()),
        }
    }
}

/// Finds syntax that would make the compiled code differ from the code that is read.
#[derive(Default)]
struct Screen(Option<String>);

impl Visit<'_> for Screen {
    fn visit_attribute(&mut self, attribute: &Attribute) {
        if !HARMLESS.iter().any(|name| attribute.path().is_ident(name)) {
            self.0 = Some(format!("the attribute `{}`", text(attribute)));
        }
    }

    fn visit_use_tree(&mut self, tree: &UseTree) {
        if matches!(tree, UseTree::Rename(_) | UseTree::Glob(_)) {
            self.0 = Some(format!("the import `{}`", text(tree)));
        }
        visit::visit_use_tree(self, tree);
    }
}

/// Each name that `tree` imports, after the module that it is taken from.
fn leaves(tree: &UseTree, module: &str) -> Vec<(String, String)> {
    match tree {
        UseTree::Path(it) => leaves(&it.tree, &text(&it.ident)),
        UseTree::Group(it) => it.items.iter().flat_map(|it| leaves(it, module)).collect(),
        name => vec![(module.to_owned(), text(name))],
    }
}

fn is_test_module(item: &Item) -> bool {
    let is_test = |attribute: &Attribute| text(&attribute.meta) == "cfg (test)";
    matches!(item, Item::Mod(module) if module.attrs.iter().any(is_test))
}

/// The names in a path, without their generic arguments.
pub fn segments(path: &syn::Path) -> Vec<String> {
    let names = path.segments.iter().map(|it| it.ident.to_string());
    names.collect()
}

pub fn text(syntax: &impl ToTokens) -> String {
    syntax.to_token_stream().to_string()
}
