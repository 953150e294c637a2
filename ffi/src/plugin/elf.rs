//! Checking a library's image, and editing it so that a copy in memory acts as a library of its own.

use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{NativeEndian, U32, U64, pod};

type Header = FileHeader64<NativeEndian>;
type Segment = ProgramHeader64<NativeEndian>;
type Entry = Dyn64<NativeEndian>;

const E: NativeEndian = NativeEndian;
/// A multiple of every page size.
const PAGE: u64 = 64 << 10;
const DAMAGED: &str = "it is cut short or damaged; is it still being written?";

/// `origin` is the folder that it was read from.
pub fn make_private(image: &mut Vec<u8>, origin: &[u8]) -> Result<(), &'static str> {
    settle_origin(image, origin)?;
    // A library may have been stripped of its sections.
    let _ = weaken_unique_symbols(image);
    Ok(())
}

/// The loader binds these, C++'s inline and template statics, to the first library of the process
/// that has the name. A new build would go on with the old one's.
fn weaken_unique_symbols(image: &mut [u8]) -> Option<()> {
    let sections = Header::parse(&*image).ok()?.section_headers(E, &*image).ok()?;
    let (start, len) =
        sections.iter().find(|it| it.sh_type(E) == elf::SHT_DYNSYM)?.file_range(E)?;
    let table = image.get_mut(start as usize..)?.get_mut(..len as usize)?;
    for symbol in pod::slice_from_all_bytes_mut::<Sym64<NativeEndian>>(table).ok()? {
        if symbol.st_bind() == elf::STB_GNU_UNIQUE {
            symbol.set_st_info(elf::STB_WEAK, symbol.st_type());
        }
    }
    Some(())
}

/// A plugin often finds a vendor's library beside it by `$ORIGIN`, which for a copy in memory would
/// be a folder under /proc. The new strings are longer than the old, so they go in a segment of
/// their own at the end, with the longer table of segments that this takes.
fn settle_origin(image: &mut Vec<u8>, origin: &[u8]) -> Result<(), &'static str> {
    let header = Header::parse(&image[..]).ok().filter(|header| header.e_type(E) == elf::ET_DYN);
    let header = *header.ok_or("it is not a 64-bit shared library; build it with -shared -fPIC")?;
    let mut segments = header.program_headers(E, &image[..]).map_err(|_| DAMAGED)?.to_vec();
    // The loader would map what is missing all the same, and die of touching it.
    segments.iter().try_for_each(|it| it.data(E, &image[..]).map(drop)).map_err(|_| DAMAGED)?;
    let loaded: Vec<Segment> =
        segments.iter().copied().filter(|it| it.p_type(E) == elf::PT_LOAD).collect();
    let dynamic = segments.iter().find(|it| it.p_type(E) == elf::PT_DYNAMIC).ok_or(DAMAGED)?;
    let (entries_at, mut entries) = (
        dynamic.p_offset(E) as usize,
        dynamic.dynamic(E, &image[..]).ok().flatten().ok_or(DAMAGED)?.to_vec(),
    );
    let find = |tag| entries.iter().find(|it| it.d_tag.get(E) == tag).map(|it| it.d_val.get(E));
    let (strings_at, strings_len) = find(elf::DT_STRTAB).zip(find(elf::DT_STRSZ)).ok_or(DAMAGED)?;
    let strings =
        loaded.iter().find_map(|it| it.data_range(E, &image[..], strings_at, strings_len).ok()?);
    let strings = strings.ok_or(DAMAGED)?;

    let end = loaded.iter().map(|it| it.p_vaddr(E).saturating_add(it.p_memsz(E))).max();
    let address = end
        .and_then(|end| end.checked_next_multiple_of(PAGE))
        .filter(|it| *it < 1 << 48)
        .ok_or(DAMAGED)?;
    // Without it the loader finds the table in the segment that holds it.
    segments.retain(|it| it.p_type(E) != elf::PT_PHDR);
    let (table_len, mut added) = ((segments.len() + 1) * size_of::<Segment>(), Vec::new());
    for entry in entries.iter_mut().filter(|it| is_path(it)) {
        let old = strings.get(entry.d_val.get(E) as usize..).ok_or(DAMAGED)?;
        let old = old.split(|byte| *byte == 0).next().unwrap_or_default();
        if let Some(new) = expand(old, origin) {
            entry.d_val.set(E, address + (table_len + added.len()) as u64 - strings_at);
            added.extend(new.into_iter().chain([0]));
        }
    }
    if added.is_empty() {
        return Ok(());
    }

    let (offset, len) =
        ((image.len() as u64).next_multiple_of(PAGE), (table_len + added.len()) as u64);
    segments.push(Segment {
        p_type: U32::new(E, elf::PT_LOAD),
        p_flags: U32::new(E, elf::PF_R),
        p_offset: U64::new(E, offset),
        p_vaddr: U64::new(E, address),
        p_paddr: U64::new(E, address),
        p_filesz: U64::new(E, len),
        p_memsz: U64::new(E, len),
        p_align: U64::new(E, PAGE),
    });
    let mut header = header;
    header.e_phoff.set(E, offset);
    header.e_phnum.set(E, segments.len() as u16);
    for (at, bytes) in [(0, pod::bytes_of(&header)), (entries_at, pod::bytes_of_slice(&entries))] {
        image[at..][..bytes.len()].copy_from_slice(bytes);
    }
    image.resize(offset as usize, 0);
    image.extend(pod::bytes_of_slice(&segments).iter().chain(&added));
    Ok(())
}

fn is_path(entry: &Entry) -> bool {
    [elf::DT_NEEDED, elf::DT_RPATH, elf::DT_RUNPATH].contains(&entry.d_tag.get(E))
}

/// Each of the paths in a list may start with it. `None` if none does.
fn expand(paths: &[u8], origin: &[u8]) -> Option<Vec<u8>> {
    let expand_one =
        |path: &[u8]| match path.strip_prefix(b"$ORIGIN").or(path.strip_prefix(b"${ORIGIN}")) {
            Some(rest) => [origin, rest].concat(),
            None => path.to_vec(),
        };
    let expanded: Vec<_> = paths.split(|byte| *byte == b':').map(expand_one).collect();
    Some(expanded.join(&b':')).filter(|expanded| expanded != paths)
}
