//! esp-outbox's imports run down its floors, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

/// Lowest first. The first three know no table.
const FLOORS: [&str; 10] = [
    "backoff",
    "task",
    "telemetry",
    "store",
    "keys",
    "publish",
    "consume",
    "govern",
    "evidence",
    "operate",
];

/// A path's segments. A module's is from the crate's root.
type Segments = Vec<String>;

struct File {
    /// Every path in it, in a `use` or not.
    paths: Vec<Segments>,
    /// It has only modules and re-exports, so an import through it is of the file behind it.
    is_index: bool,
}

struct Crate(BTreeMap<Segments, File>);

/// Adds the paths in `tokens`. Each of those that begin a list in braces continues `prefix`.
fn scan(tokens: TokenStream, prefix: &[String], paths: &mut Vec<Segments>) {
    let (mut path, mut colons) = (prefix.to_vec(), 2);
    for token in tokens {
        let continues = std::mem::take(&mut colons);
        match token {
            TokenTree::Punct(punct) if punct.as_char() == ':' => colons = continues % 2 + 1,
            TokenTree::Ident(name) if continues == 2 => path.push(name.to_string()),
            TokenTree::Group(list) if continues == 2 => {
                scan(list.stream(), &std::mem::take(&mut path), paths)
            }
            other => {
                paths.push(std::mem::take(&mut path));
                match other {
                    TokenTree::Ident(name) => path.push(name.to_string()),
                    // `pub(in ..)` imports nothing.
                    TokenTree::Group(group) if !group.to_string().starts_with("(in ") => {
                        scan(group.stream(), &[], paths)
                    }
                    TokenTree::Punct(punct) if punct.as_char() == ',' => {
                        (path, colons) = (prefix.to_vec(), 2)
                    }
                    _ => {}
                }
            }
        }
    }
    paths.push(path);
}

impl Crate {
    fn of<'a>(sources: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let file = |(name, text): (&str, &str)| {
            let module = name.trim_end_matches(".rs").split('/');
            let module = module.filter(|it| !["mod", "lib"].contains(it));
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let mut paths = Vec::new();
            scan(code.parse().unwrap(), &[], &mut paths);
            let items = ["fn", "struct", "enum", "trait", "const", "type", "impl"];
            let is_index = !paths.iter().flatten().any(|it| items.contains(&&**it));
            paths.retain(|path| path.len() > 1);
            (module.map(String::from).collect(), File { paths, is_index })
        };
        Self(sources.into_iter().map(file).collect())
    }

    /// The module that defines what `path` names in the module `from`, if it is this crate's.
    fn resolve(&self, from: &Segments, path: &[String]) -> Option<Segments> {
        let (mut module, mut rest) = (from.clone(), path);
        while let [first, later @ ..] = rest {
            match &**first {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.0.contains_key(&[&module[..], &rest[..1]].concat()) => {
                    module.push(first.clone())
                }
                _ => break,
            }
            rest = later;
        }
        if rest.len() == path.len() {
            return None;
        }
        let file = &self.0[&module];
        let is_its_export =
            |it: &&Segments| file.is_index && !module.is_empty() && it.last() == rest.first();
        match file.paths.iter().find(is_its_export) {
            Some(export) => self.resolve(&module, export),
            None => Some(module),
        }
    }

    fn faults(&self) -> Vec<String> {
        let floor = |module: &Segments| {
            FLOORS
                .iter()
                .position(|it| module.first().is_some_and(|first| first == it))
        };
        let (mut faults, mut imports) = (Vec::new(), BTreeMap::new());
        for (module, file) in self.0.iter().filter(|(module, _)| !module.is_empty()) {
            let mut used: BTreeSet<_> = file
                .paths
                .iter()
                .filter_map(|it| self.resolve(module, it))
                .collect();
            used.remove(module);
            let above = used
                .iter()
                .filter(|it| floor(it).is_none() || floor(it) > floor(module));
            faults.extend(
                above.map(|it| format!("{} imports crate::{}", module.join("::"), it.join("::"))),
            );
            if !file.is_index {
                imports.insert(module.clone(), used);
            }
        }
        // What imports nothing that is left, or is imported by nothing that is left, is in no circle.
        loop {
            let left = imports.clone();
            imports.retain(|module, used| {
                used.iter().any(|it| left.contains_key(it))
                    && left.values().any(|it| it.contains(module))
            });
            if imports.len() == left.len() {
                break;
            }
        }
        faults.extend(
            imports
                .keys()
                .map(|it| format!("{} is in a circle", it.join("::"))),
        );
        faults
    }
}

fn read(root: &Path, folder: &Path, sources: &mut Vec<(String, String)>) {
    for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
        if path.is_dir() {
            read(root, &path, sources);
        } else if path.extension().is_some_and(|it| it == "rs") {
            let name = path
                .strip_prefix(root)
                .unwrap()
                .to_str()
                .unwrap()
                .to_owned();
            sources.push((name, fs::read_to_string(path).unwrap()));
        }
    }
}

#[test]
fn imports_run_downwards_with_no_circle_of_files() {
    let (root, mut sources) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../esp-outbox/src"),
        Vec::new(),
    );
    read(&root, &root, &mut sources);

    let outbox = Crate::of(sources.iter().map(|(name, text)| (&**name, &**text)));

    assert_eq!(outbox.faults(), [""; 0]);
    let tops: BTreeSet<_> = outbox
        .0
        .keys()
        .filter_map(|it| it.first())
        .map(String::as_str)
        .collect();
    assert_eq!(tops, FLOORS.into());
}

#[test]
fn an_import_upwards_or_through_the_root_and_a_circle_through_an_index_are_found() {
    let faulty = Crate::of([
        ("lib.rs", "mod store; mod publish; pub use store::A;"),
        ("store/mod.rs", "mod a; mod b; pub use a::A;"),
        ("store/a.rs", "use super::{b::{self, B}}; struct A;"),
        (
            "store/b.rs",
            "use super::A; fn up() { crate::publish::run() }",
        ),
        ("publish.rs", "use crate::A; fn run() {}"),
    ]);

    assert_eq!(
        faulty.faults(),
        [
            "publish imports crate::",
            "store::b imports crate::publish",
            "store::a is in a circle",
            "store::b is in a circle",
        ]
    );
}
