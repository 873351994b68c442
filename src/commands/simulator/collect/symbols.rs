//! Finds a kernel's mangled symbol, which is the only name that msprof matches.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use cpp_demangle::DemangleOptions;
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};
use serde::Serialize;

use crate::base::error::file_error;
use crate::base::text::text;
use crate::commands::simulator::read::unreadable;

const MOST_SUGGESTIONS: usize = 10;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
pub struct Function {
    pub signature: String,
    pub symbol: String,
    /// With namespaces and template arguments, without return type and parameters.
    #[serde(skip)]
    name: String,
}

impl Function {
    fn new(symbol: &str) -> Self {
        let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
        let demangle = |options| {
            let text =
                parsed.as_ref().and_then(|parsed| parsed.demangle_with_options(&options).ok());
            text.unwrap_or_else(|| symbol.to_owned())
        };
        Self {
            signature: demangle(DemangleOptions::new()),
            name: demangle(DemangleOptions::new().no_params().no_return_type()),
            symbol: symbol.to_owned(),
        }
    }

    /// The name without template arguments.
    fn base_name(&self) -> &str {
        let mut depth = 0;
        let opens_arguments = |c: char| {
            depth += i32::from(c == '>') - i32::from(c == '<');
            depth == 0
        };
        let start = self.name.ends_with('>').then(|| self.name.rfind(opens_arguments)).flatten();
        &self.name[..start.unwrap_or(self.name.len())]
    }

    fn unqualified_name(&self) -> &str {
        self.base_name().rsplit("::").next().unwrap_or_default()
    }

    fn is_called(&self, wanted: &str) -> bool {
        let squeezed = |text: &str| text.replace(' ', "");
        [self.base_name(), &self.name, &self.signature].map(squeezed).contains(&squeezed(wanted))
    }

    fn resembles(&self, wanted: &str) -> bool {
        let plain = |text: &str| text.to_lowercase().replace('_', "");
        let (name, wanted) = (plain(self.unqualified_name()), plain(wanted));
        name.contains(&wanted) || strsim::normalized_damerau_levenshtein(&name, &wanted) >= 0.6
    }
}

/// The global functions that an ELF file defines, by signature.
pub fn functions(library: &Path) -> Result<Vec<Function>> {
    let data = ReadCache::new(File::open(library).map_err(|cause| unreadable(library, cause))?);
    let file = object::File::parse(&data).map_err(|cause| {
        let remedy = text!(
            "pass the shared library (.so) or the program that holds the kernel",
            "请指定包含该 kernel 的动态库（.so）或程序"
        );
        file_error(library, text!("is not an ELF file: {cause}", "不是 ELF 文件：{cause}"), remedy)
    })?;
    // A program or an object file exports little or nothing, but may have a full symbol table.
    let symbols = file.dynamic_symbols().chain(file.symbols());
    let code =
        symbols.filter(|s| s.is_global() && !s.is_undefined() && s.kind() == SymbolKind::Text);
    let mut functions = Vec::from_iter(code.filter_map(|s| s.name().ok()).map(Function::new));
    functions.sort();
    functions.dedup();
    Ok(functions)
}

/// By exact symbol, else by name or signature, else by name within any namespace.
fn matches(functions: &[Function], wanted: &str) -> Vec<Function> {
    let tests: [&dyn Fn(&Function) -> bool; 3] = [
        &|function| function.symbol == wanted,
        &|function| function.is_called(wanted),
        &|function| function.unqualified_name() == wanted,
    ];
    let passing = tests.map(|test| Vec::from_iter(functions.iter().filter(|f| test(f)).cloned()));
    passing.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}

/// The functions called `wanted`. If there is none, the error lists the near misses.
pub fn look_up(library: &Path, wanted: &str) -> Result<Vec<Function>> {
    let functions = functions(library)?;
    let found = matches(&functions, wanted);
    if !found.is_empty() {
        return Ok(found);
    }
    let near = listed(functions.iter().filter(|f| f.resembles(wanted)).take(MOST_SUGGESTIONS));
    let remedy = if near.is_empty() {
        text!(
            "`simulator-insight symbols` with the file alone lists what it defines",
            "运行 `simulator-insight symbols` 时只给出该文件，可列出其中的全部函数"
        )
    } else {
        text!("these come close:{near}", "相近的函数有：{near}")
    };
    Err(file_error(
        library,
        text!("defines no function called {wanted}", "其中没有名为 {wanted} 的函数"),
        remedy,
    ))
}

/// The one function called `wanted`.
pub fn resolve(library: &Path, wanted: &str) -> Result<Function> {
    let mut found = look_up(library, wanted)?;
    if found.len() > 1 {
        let count = found.len();
        let cause = text!(
            "{wanted} is ambiguous, with {count} candidates",
            "{wanted} 有 {count} 个候选，无法确定是哪一个"
        );
        let found = listed(found.iter());
        let remedy = text!(
            "pass a symbol or a signature as --kernel:{found}",
            "请用 --kernel 指定符号或函数签名：{found}"
        );
        return Err(file_error(library, cause, remedy));
    }
    Ok(found.remove(0))
}

fn listed<'a>(functions: impl Iterator<Item = &'a Function>) -> String {
    functions.map(|f| format!("\n    {}  {}", f.symbol, f.signature)).collect()
}

/// The program, or the first library where builds usually put them, that defines `wanted`.
pub fn defining_file(program: &Path, wanted: &str) -> Option<PathBuf> {
    let folder = program.parent()?;
    let folders = [folder.to_owned(), folder.join("lib"), folder.with_file_name("lib")];
    let libraries = folders.into_iter().flat_map(|folder| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|e| e.path());
        let mut libraries =
            Vec::from_iter(entries.filter(|p| p.extension().is_some_and(|e| e == "so")));
        libraries.sort();
        libraries
    });
    let defines =
        |file: &PathBuf| functions(file).is_ok_and(|all| !matches(&all, wanted).is_empty());
    std::iter::once(program.to_owned()).chain(libraries).find(defines)
}
