//! Inlined call stacks from a kernel object's DWARF.
//!
//! The object is for a machine that no ELF library knows, and may not have been linked. So its
//! relocations are applied by position alone: in debug sections each one is symbol plus addend.

use std::borrow::Cow;

use addr2line::Context;
use addr2line::gimli::{self, DwarfSections, EndianSlice, RelocateReader, RunTimeEndian};
use anyhow::Result;
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind,
};
use rustc_hash::FxHashMap;

use super::{Frame, SourceMap};
use crate::base::error::failure;
use crate::base::text::text;

/// The stacks of `pcs`, for an ELF file loaded at `load_address`.
pub fn resolve(elf: &[u8], load_address: u64, pcs: &[u64]) -> Result<SourceMap> {
    let file = object::File::parse(elf)?;
    if file.section_by_name(".debug_line").is_none() {
        return Err(failure(text!("it has no debug_line section", "没有 debug_line 段")));
    }
    let bases = code_addresses(&file);
    let sections = DwarfSections::load(|id| load_section(&file, id.name(), &bases))?;
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let context = Context::from_dwarf(sections.borrow(|section| {
        RelocateReader::new(EndianSlice::new(&section.data, endian), &section.relocations)
    }))?;

    let mut map = SourceMap::default();
    for &pc in pcs {
        let Some(address) = pc.checked_sub(load_address) else { continue };
        let mut frames = context.find_frames(address).skip_all_loads()?;
        let mut stack = Vec::new();
        while let Some(frame) = frames.next()? {
            stack.extend(frame.location.and_then(|location| {
                Some(Frame { path: location.file?.to_owned(), line: location.line.unwrap_or(0) })
            }));
        }
        map.insert(pc, stack);
    }
    if map.is_empty() {
        return Err(failure(text!(
            "its debug_line section covers none of the executed addresses",
            "debug_line 段没有覆盖任何执行过的地址"
        )));
    }
    Ok(map)
}

/// Where each code section of an unlinked object lies once loaded: one after the other.
fn code_addresses(file: &object::File) -> FxHashMap<SectionIndex, u64> {
    let mut next = 0_u64;
    let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
    code.map(|section| {
        let address = next.checked_next_multiple_of(section.align()).unwrap_or(next);
        next = address.saturating_add(section.size());
        (section.index(), address)
    })
    .collect()
}

#[derive(Default)]
struct Section<'a> {
    data: Cow<'a, [u8]>,
    relocations: Relocations,
}

fn load_section<'a>(
    file: &object::File<'a>,
    name: &str,
    bases: &FxHashMap<SectionIndex, u64>,
) -> Result<Section<'a>> {
    let Some(section) = file.section_by_name(name) else { return Ok(Section::default()) };
    let mut relocations = Relocations::default();
    // A linked file may keep its relocations, but they have been applied.
    let pending = section.relocations().filter(|_| file.kind() == ObjectKind::Relocatable);
    for (offset, relocation) in pending {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let symbol = file.symbol_by_index(index)?;
        let base = symbol.section_index().and_then(|index| bases.get(&index)).unwrap_or(&0);
        let value = base.wrapping_add(symbol.address()).wrapping_add_signed(relocation.addend());
        let adds_to_stored = relocation.has_implicit_addend();
        relocations.0.insert(offset, Relocation { value, adds_to_stored });
    }
    Ok(Section { data: section.uncompressed_data()?, relocations })
}

#[derive(Debug, Default)]
struct Relocations(FxHashMap<u64, Relocation>);

#[derive(Debug)]
struct Relocation {
    value: u64,
    adds_to_stored: bool,
}

impl gimli::Relocate for &Relocations {
    fn relocate_address(&self, offset: usize, stored: u64) -> gimli::Result<u64> {
        Ok(match self.0.get(&(offset as u64)) {
            Some(relocation) if relocation.adds_to_stored => relocation.value.wrapping_add(stored),
            Some(relocation) => relocation.value,
            None => stored,
        })
    }

    fn relocate_offset(&self, offset: usize, stored: usize) -> gimli::Result<usize> {
        self.relocate_address(offset, stored as u64).map(|value| value as usize)
    }
}
