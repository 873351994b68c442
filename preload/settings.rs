//! What `record` asks for. It is read once, before `main`: later, the workload may be changing its
//! environment on another thread, or have overwritten it with a process title.

use core::ffi::CStr;

use crate::format::setting;
use crate::sys::os;

pub struct Settings {
    pub folder: &'static [u8],
    kinds: u64,
    callbacks: u64,
    pub flush_nanos: u64,
    pub from: u64,
    pub until: u64,
    muted_domains: &'static [u8],
    pub is_probe: bool,
}

impl Settings {
    /// `None` in a process that was not started under `record`.
    pub fn read() -> Option<Self> {
        Some(Self {
            folder: os::variable(setting::FOLDER)?,
            kinds: number(setting::KINDS)?,
            callbacks: number(setting::CALLBACKS)?,
            flush_nanos: number(setting::FLUSH_NANOS)?,
            from: number(setting::FROM).unwrap_or(0),
            until: number(setting::UNTIL).unwrap_or(u64::MAX),
            muted_domains: os::variable(setting::MUTED_DOMAINS).unwrap_or_default(),
            is_probe: os::variable(setting::PROBE).is_some(),
        })
    }

    pub fn kinds(&self) -> impl Iterator<Item = u32> {
        (0..u64::BITS).filter(|&kind| has_bit(self.kinds, kind))
    }

    pub fn callback_domains(&self) -> impl Iterator<Item = u32> {
        (0..u64::BITS).filter(|&domain| self.wants_callbacks(domain))
    }

    pub fn wants_callbacks(&self, domain: u32) -> bool {
        has_bit(self.callbacks, domain)
    }

    pub fn muted_domains(&self) -> impl Iterator<Item = &[u8]> {
        self.muted_domains.split(|&byte| byte == b',').filter(|name| !name.is_empty())
    }
}

fn has_bit(bits: u64, bit: u32) -> bool {
    bits.checked_shr(bit).is_some_and(|bits| bits & 1 == 1)
}

fn number(name: &CStr) -> Option<u64> {
    os::variable(name)?.iter().try_fold(0_u64, |number, &digit| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })
}
