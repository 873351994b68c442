//! Interning from many threads at once.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use twox_hash::XxHash3_128;

use crate::model::{Name, Names};

/// The names of the profile that is being read.
#[derive(Default)]
pub struct SharedNames(Mutex<Names>);

impl SharedNames {
    pub fn lock(&self) -> MutexGuard<'_, Names> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Interns a cell of the vendor's tables, where `N/A` means absent and shapes carry quotes.
    pub fn intern_cell(&self, text: &str) -> Name {
        let unquoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
        match unquoted.unwrap_or(text) {
            "N/A" => Name::default(),
            text => self.lock().intern(text),
        }
    }

    pub fn into_inner(self) -> Names {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Things that threads borrow in turn, so that their memos stay warm.
pub struct Pool<T>(Mutex<Vec<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    pub fn take(&self) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop()
    }

    pub fn put(&self, thing: T) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(thing);
    }
}

/// One thread's memory of what raw bytes stood for, so that a repeat needs no decoding and no
/// lock. It keeps 128-bit digests, not the bytes: call stacks run to kilobytes each.
pub struct Memo<T>(FxHashMap<u128, T>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Copy> Memo<T> {
    #[inline]
    pub fn get<const N: usize>(&mut self, raw: [&[u8]; N], derive: impl FnOnce() -> T) -> T {
        let mix = |digest: u128, part: &&[u8]| digest.rotate_left(41) ^ XxHash3_128::oneshot(part);
        *self.0.entry(raw.iter().fold(0, mix)).or_insert_with(derive)
    }
}
