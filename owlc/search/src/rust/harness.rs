//! Reads a generated crate's functions, and writes the code that calls each from a script.

use std::io::{self, Error};
use std::path::Path;
use std::{fmt::Write, fs};

use quote::ToTokens;

pub struct Function {
    pub name: String,
    /// The names of its parameters, as the Owl source has them.
    pub parameters: Vec<String>,
    /// An expression of the type `owl_search_driver::Function`.
    pub caller: String,
}

impl Function {
    pub fn takes(&self, parameter: &str) -> bool {
        self.parameters.iter().any(|own| own == parameter)
    }
}

/// Makes the crate in `directory` fit to be the module `module` of a batch, and lists its
/// functions. Those that take a struct inside an option are left out.
pub fn adopt(directory: &Path, module: &str) -> io::Result<Vec<Function>> {
    let mut functions = Vec::new();
    for file in fs::read_dir(directory.join("src"))? {
        let path = file?.path();
        let text = fs::read_to_string(&path)?;
        let moved = text.replace("crate::", &format!("crate::{module}::"));
        fs::write(
            &path,
            moved.replace("owl_runtime", "owl_search_driver::watched"),
        )?;
        // Every routine of a generated program is at the locality `a`.
        if path.ends_with("a.rs") {
            let items = syn::parse_file(&text).map_err(Error::other)?.items;
            functions.extend(items.iter().filter_map(|item| match item {
                syn::Item::Fn(item) if matches!(item.vis, syn::Visibility::Public(_)) => {
                    function(item, module)
                }
                _ => None,
            }));
        }
    }
    Ok(functions)
}

fn compact(tokens: &dyn ToTokens) -> String {
    tokens
        .to_token_stream()
        .to_string()
        .replace("mut ", "mut~")
        .replace(' ', "")
        .replace('~', " ")
}

fn inside<'a>(ty: &'a str, prefix: &str) -> Option<&'a str> {
    ty.strip_prefix(prefix)?.strip_suffix('>')
}

fn is_declared(ty: &str) -> bool {
    ty.contains(|character: char| character.is_ascii_digit())
        && !ty.contains("Secret<")
        && !ty.contains("[u8")
}

fn function(item: &syn::ItemFn, module: &str) -> Option<Function> {
    let (mut parameters, mut setup, mut arguments) = (Vec::new(), String::new(), Vec::new());
    for (position, parameter) in item.sig.inputs.iter().enumerate() {
        let syn::FnArg::Typed(parameter) = parameter else {
            return None;
        };
        let (pattern, ty) = (compact(&parameter.pat), compact(&parameter.ty));
        let mut name = pattern
            .trim_start_matches('_')
            .trim_end_matches("_slot")
            .to_owned();
        if name.starts_with("ticket") {
            // Only the documentation says which parameter a ticket stands for.
            let documentation =
                String::from_iter(item.attrs.iter().map(|attribute| compact(attribute)));
            name = documentation
                .split_once(&format!("`{pattern}`:`"))?
                .1
                .split('`')
                .next()?
                .to_owned();
        }
        let state = |ty: &str| format!("caller.state::<{module}::{ty}>({name:?})?");
        let plain = format!("caller.plain({name:?})?");
        // Rust lets no caller pass a state twice if it is consumed, so the script ends there.
        let (value, argument) = match (name.as_str(), ty.as_str()) {
            ("entropy" | "network" | "output", _) => (name.clone(), "@"),
            ("input", _) => (
                "network.inputs.pop_front().unwrap_or_default()".to_owned(),
                "&@",
            ),
            (_, "&mut Counter") => (format!("caller.counter({name:?})?"), "&mut @.borrow_mut()"),
            (_, "&[u8]") => (format!("caller.plain::<Vec<u8>>({name:?})?"), "&@"),
            (_, "Option<&[u8]>") => (
                format!("caller.plain::<Option<Vec<u8>>>({name:?})?"),
                "@.as_deref()",
            ),
            _ if is_declared(&ty) && ty.matches('<').count() > 1 => return None,
            _ if let Some(ty) = inside(&ty, "Ticket<'_,") => {
                (state(ty), "ticket(@.try_borrow().ok()?.as_ref()?)?")
            }
            _ if let Some(ty) = inside(&ty, "&mut Option<") => {
                (state(ty), "&mut *@.try_borrow_mut().ok()?")
            }
            _ if is_declared(&ty) && ty.contains('<') => return None,
            _ if is_declared(&ty) => (
                state(ty.strip_prefix('&')?),
                "@.try_borrow().ok()?.as_ref()?",
            ),
            _ if ty.starts_with("Option<&") => (plain, "Option::as_ref(&@)"),
            _ => (plain, if ty.starts_with('&') { "&@" } else { "@" }),
        };
        let _ = write!(setup, "let p{position} = {value}; ");
        arguments.push(argument.replace('@', &format!("p{position}")));
        parameters.push(name);
    }
    let result = compact(&item.sig.output);
    let (payload, kept) = match result.strip_prefix("->Result<") {
        Some(payload) => (payload, "result.ok()"),
        None => (result.trim_start_matches("->"), "Some(result)"),
    };
    let flatten = if payload.starts_with("Option<") {
        ".flatten()"
    } else {
        ""
    };
    let (name, arguments) = (item.sig.ident.to_string(), arguments.join(", "));
    let caller = format!(
        "|caller, entropy, network, output| {{ {setup}let result = {module}::a::{name}({arguments}); \
         let shown = format!(\"{{result:?}}\"); caller.keep({kept}{flatten}); Some(shown) }}"
    );
    Some(Function {
        name,
        parameters,
        caller,
    })
}
