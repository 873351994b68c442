//! msPTI's C interface. Its enums are plain `u32`s here, and its results are 0 for success.

use core::ffi::{CStr, c_char, c_void};
use core::ptr::{self, NonNull};
use core::slice;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::hooks::next_function;
use super::os::{CText, free, keeping_errno, malloc};
use crate::format::{bytes_at, u32_at};
use crate::session;

/// The least that msPTI accepts. Small buffers keep its flushes, which stall the workload, short.
const BUFFER_BYTES: usize = 2 << 20;
const END_OF_BUFFER: u32 = 3;

type Handle = usize;
type Request = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type Complete = unsafe extern "C" fn(*mut u8, usize, usize);
type Callback = unsafe extern "C" fn(usize, u32, u32, Option<&CallbackData>);

/// Only these first two fields are initialised.
#[repr(C)]
struct CallbackData {
    site: u32,
    function_name: *const c_char,
}

pub struct Mspti {
    handle: AtomicUsize,
    subscribe: extern "C" fn(&mut Handle, Callback, usize) -> u32,
    unsubscribe: extern "C" fn(Handle) -> u32,
    register: extern "C" fn(Request, Complete) -> u32,
    enable: extern "C" fn(u32) -> u32,
    disable: extern "C" fn(u32) -> u32,
    enable_domain: extern "C" fn(u32, Handle, u32) -> u32,
    enable_callback: extern "C" fn(u32, Handle, u32, u32) -> u32,
    flush: extern "C" fn(u32) -> u32,
    next_record: unsafe extern "C" fn(*const u8, usize, &mut *const u8) -> u32,
    mute_marker_domain: Option<unsafe extern "C" fn(*const c_char) -> u32>,
}

impl Mspti {
    pub fn find() -> Option<Self> {
        // SAFETY: each field has the signature of the function that it is named after.
        unsafe {
            Some(Self {
                handle: 0.into(),
                subscribe: next_function(c"msptiSubscribe")?,
                unsubscribe: next_function(c"msptiUnsubscribe")?,
                register: next_function(c"msptiActivityRegisterCallbacks")?,
                enable: next_function(c"msptiActivityEnable")?,
                disable: next_function(c"msptiActivityDisable")?,
                enable_domain: next_function(c"msptiEnableDomain")?,
                enable_callback: next_function(c"msptiEnableCallback")?,
                flush: next_function(c"msptiActivityFlushAll")?,
                next_record: next_function(c"msptiActivityGetNextRecord")?,
                mute_marker_domain: next_function(c"msptiActivityDisableMarkerDomain"),
            })
        }
    }

    /// From here on there is a callback when the process selects a device or makes a context.
    pub fn subscribe(&self) -> Result<(), u32> {
        const RUNTIME: u32 = 1;
        const SET_DEVICE_AND_CREATE_CONTEXT: [u32; 2] = [1, 5];
        let succeeded = |result| if result == 0 { Ok(()) } else { Err(result) };
        let mut handle = 0;
        succeeded((self.subscribe)(&mut handle, on_callback, 0))?;
        self.handle.store(handle, SeqCst);
        succeeded((self.register)(on_request, on_complete)).inspect_err(|_| self.unsubscribe())?;
        for id in SET_DEVICE_AND_CREATE_CONTEXT {
            (self.enable_callback)(1, handle, RUNTIME, id);
        }
        Ok(())
    }

    pub fn unsubscribe(&self) {
        (self.unsubscribe)(self.handle.load(SeqCst));
    }

    pub fn enable(&self, kind: u32) -> u32 {
        (self.enable)(kind)
    }

    pub fn disable(&self, kind: u32) {
        (self.disable)(kind);
    }

    pub fn enable_callbacks(&self, domain: u32) -> u32 {
        (self.enable_domain)(1, self.handle.load(SeqCst), domain)
    }

    pub fn flush(&self) {
        (self.flush)(1);
    }

    pub fn mute_marker_domain(&self, name: &[u8]) {
        if let Some((mute, name)) = self.mute_marker_domain.zip(CText::join([name])) {
            // SAFETY: the name is a C string, which msPTI copies.
            unsafe { mute(name.as_ptr()) };
        }
    }
}

/// Buffers that came back. Their pages are mapped already, which a new one's are not.
static SPARE_BUFFERS: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];

extern "C" fn on_request(buffer: &mut *mut u8, size: &mut usize, max_records: &mut usize) {
    let take = |spare: &AtomicPtr<c_void>| NonNull::new(spare.swap(ptr::null_mut(), SeqCst));
    let allocate =
        || SPARE_BUFFERS.iter().find_map(take).or_else(|| NonNull::new(malloc(BUFFER_BYTES)));
    (*buffer, *size, *max_records) = match keeping_errno(|| session::on_request(allocate)) {
        Some(memory) => (memory.as_ptr().cast(), BUFFER_BYTES, 0),
        None => (ptr::null_mut(), 0, 0),
    };
}

unsafe extern "C" fn on_complete(buffer: *mut u8, size: usize, valid_bytes: usize) {
    if buffer.is_null() {
        return;
    }
    // SAFETY: this is a buffer from `on_request`, now ours again, and msPTI filled that much of it.
    let bytes = unsafe { slice::from_raw_parts(buffer, valid_bytes.min(size)) };
    session::on_complete(|mspti| Records { mspti, bytes, read: 0, is_stuck: false });
    let keep = |spare: &AtomicPtr<c_void>| {
        spare.compare_exchange(ptr::null_mut(), buffer.cast(), SeqCst, SeqCst).is_ok()
    };
    if !SPARE_BUFFERS.iter().any(keep) {
        // SAFETY: it came from `malloc`, and nothing refers to it any more.
        unsafe { free(buffer.cast()) };
    }
}

unsafe extern "C" fn on_callback(_: usize, domain: u32, id: u32, data: Option<&CallbackData>) {
    let Some(data) = data else { return };
    // SAFETY: msPTI passes the name of the function, which lasts for the call.
    let name = unsafe { text(data.function_name) };
    keeping_errno(|| session::on_callback(domain, id, data.site, name));
}

/// # Safety
/// The pointer is null, or to a C string that lasts for `'a`.
unsafe fn text<'a>(pointer: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    if pointer.is_null() { &[] } else { unsafe { CStr::from_ptr(pointer) }.to_bytes() }
}

/// The records of a buffer. msPTI steps through them, so that one that has grown is still found.
pub struct Records<'a> {
    mspti: &'a Mspti,
    bytes: &'a [u8],
    /// The end of the last record.
    read: usize,
    is_stuck: bool,
}

impl Records<'_> {
    pub fn unreadable_bytes(&self) -> usize {
        if self.is_stuck { self.bytes.len().saturating_sub(self.read) } else { 0 }
    }
}

impl<'a> Iterator for Records<'a> {
    /// `None` for a record of an unknown kind.
    type Item = Option<Record<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (buffer, mut record) = (self.bytes.as_ptr(), ptr::null());
        // SAFETY: msPTI reads no more of the buffer than the length that it is given.
        let mut step = |length| unsafe { (self.mspti.next_record)(buffer, length, &mut record) };
        match step(self.bytes.len()) {
            0 => {}
            END_OF_BUFFER => return None,
            _ => {
                // The cursor belongs to the thread. Only the end of a buffer rewinds it.
                step(0);
                self.is_stuck = true;
                return None;
            }
        }
        let offset = record.addr().wrapping_sub(buffer.addr());
        let record = self.bytes.get(offset..).and_then(Record::at);
        self.read = offset.wrapping_add(record.as_ref().map_or(0, Record::padded_length));
        Some(record)
    }
}

pub struct Record<'a> {
    bytes: &'a [u8],
    text_offsets: &'static [usize],
}

impl<'a> Record<'a> {
    fn at(bytes: &'a [u8]) -> Option<Self> {
        // For each kind: where its fields end, and where its pointers to strings are.
        let (length, text_offsets): (usize, &[usize]) = match u32_at(bytes, 0)? {
            1 | 2 | 4 => (52, &[36, 44]),
            3 | 10..=12 => (44, &[36]),
            5 => (64, &[]),
            6 | 7 => (49, &[]),
            8 => (24, &[]),
            9 => (72, &[40, 48, 56]),
            _ => return None,
        };
        Some(Self { bytes: bytes.get(..length)?, text_offsets })
    }

    fn padded_length(&self) -> usize {
        self.bytes.len().next_multiple_of(8)
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The record's strings, each with the offset of its pointer.
    pub fn texts(&self) -> impl Iterator<Item = (usize, &'a [u8])> {
        self.text_offsets.iter().map(|&offset| {
            let address = bytes_at(self.bytes, offset).map_or(0, usize::from_ne_bytes);
            // SAFETY: such a field is null or a C string, which lasts until the buffer is released.
            (offset, unsafe { text(ptr::with_exposed_provenance(address)) })
        })
    }
}
